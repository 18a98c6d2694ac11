#include "formats/onnx/int4.h"

#include <bit>
#include <map>
#include <string>

#include "formats/onnx/node_proto.h"
#include "tensor/shape.h"

namespace partita {
namespace {

// TensorProto's numbers, which are newer than libonnx.
constexpr int kUInt4 = 21;
constexpr int kInt4 = 22;

struct Int4Tensor {
  Shape shape;
  bool is_signed = false;

  bool has_whole_rows() const { return !shape.empty() && shape.back() % 2 == 0; }
};
using Int4Tensors = std::map<std::string, Int4Tensor>;

std::string BytesName(const std::string& name) { return name + " (bytes)"; }

bool IsQuantizedGather(const onnx::NodeProto& node) {
  return node.domain() == "com.microsoft" && node.op_type() == "GatherBlockQuantized";
}

int64_t IntOf(const onnx::NodeProto& node, std::string_view name, int64_t fallback) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? fallback : found->i();
}

void AddInt(onnx::NodeProto& node, const char* name, int64_t value) {
  onnx::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_i(value);
}

// Any other reader would take the unpacked values for 8-bit integers, with those limits.
Int4Tensors FindInt4(const onnx::GraphProto& graph) {
  Int4Tensors found;
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (tensor.data_type() == kUInt4 || tensor.data_type() == kInt4)
      found[tensor.name()] = {{tensor.dims().begin(), tensor.dims().end()},
                              tensor.data_type() == kInt4};
  }
  for (const onnx::NodeProto& node : graph.node()) {
    if (node.op_type() == "DequantizeLinear" || IsStandard(node, "Cast") || IsQuantizedGather(node))
      continue;
    for (const std::string& input : node.input()) found.erase(input);
  }
  for (const onnx::ValueInfoProto& output : graph.output()) found.erase(output.name());
  return found;
}

// MatMul(a, DequantizeLinear(w)), where w is a matrix in whole blocks along its depth.
void ReadBytesInProduct(onnx::NodeProto& product, const onnx::NodeProto& dequantize,
                        const Int4Tensor& w) {
  const int64_t block = IntOf(dequantize, "block_size", 0);
  if (w.shape.size() != 2 || !w.has_whole_rows() || IntOf(dequantize, "axis", 1) % 2 != 0 ||
      block < 16 || !std::has_single_bit(static_cast<uint64_t>(block)) || w.shape[0] % block != 0) {
    return;
  }
  product.set_domain("partita");
  product.set_op_type("Int4MatMul");
  product.set_input(1, BytesName(dequantize.input(0)));
  for (int i = 1; i < dequantize.input_size(); ++i) product.add_input(dequantize.input(i));
  AddInt(product, "block_size", block);
  AddInt(product, "signed", w.is_signed ? 1 : 0);
}

void ReadBytesDirectly(onnx::GraphProto& graph, const Int4Tensors& tensors) {
  std::map<std::string, const onnx::NodeProto*> dequantized;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.input().empty() || node.output().empty() || !tensors.contains(node.input(0))) continue;
    const Int4Tensor& tensor = tensors.at(node.input(0));
    if (node.op_type() == "DequantizeLinear") dequantized[node.output(0)] = &node;
    if (!IsQuantizedGather(node) || !tensor.has_whole_rows()) continue;
    node.set_input(0, BytesName(node.input(0)));
    AddInt(node, "int4", tensor.is_signed ? 2 : 1);
  }
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (!IsStandard(node, "MatMul") || node.input_size() != 2 ||
        !dequantized.contains(node.input(1)))
      continue;
    const onnx::NodeProto& dequantize = *dequantized.at(node.input(1));
    ReadBytesInProduct(node, dequantize, tensors.at(dequantize.input(0)));
  }
}

void Retype(onnx::TensorProto& tensor, const Int4Tensor& values, onnx::NodeProto& unpack) {
  CheckShape(values.shape);
  unpack.set_domain("partita");
  unpack.set_op_type("Int4Values");
  unpack.add_input(BytesName(tensor.name()));
  unpack.add_output(tensor.name());
  AddInt(unpack, "signed", values.is_signed ? 1 : 0);
  onnx::AttributeProto& shape = *unpack.add_attribute();
  shape.set_name("shape");
  *shape.mutable_ints() = tensor.dims();
  tensor.set_name(unpack.input(0));
  tensor.set_data_type(onnx::TensorProto::UINT8);
  for (int32_t& byte : *tensor.mutable_int32_data()) byte &= 0xFF;
  if (values.has_whole_rows()) {
    tensor.set_dims(tensor.dims_size() - 1, values.shape.back() / 2);
  } else {
    tensor.clear_dims();
    tensor.add_dims(DivideUp(NumElements(values.shape), 2));
  }
}

}  // namespace

void KeepInt4AsBytes(onnx::GraphProto& graph) {
  Int4Tensors tensors = FindInt4(graph);
  for (const onnx::ValueInfoProto& input : graph.input()) tensors.erase(input.name());
  ReadBytesDirectly(graph, tensors);
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) {
    if (tensors.contains(tensor.name()))
      Retype(tensor, tensors.at(tensor.name()), *graph.add_node());
  }
}

}  // namespace partita
