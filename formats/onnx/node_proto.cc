#include "formats/onnx/node_proto.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "formats/onnx/tensor_proto.h"
#include "tensor/error.h"

namespace partita {
namespace {

using onnx::AttributeProto;

std::string_view DomainOf(const std::string& domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

Attribute ImportAttribute(const AttributeProto& attribute) {
  switch (attribute.type()) {
    case AttributeProto::INT:
      return attribute.i();
    case AttributeProto::FLOAT:
      return attribute.f();
    case AttributeProto::STRING:
      return attribute.s();
    case AttributeProto::INTS:
      return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    case AttributeProto::STRINGS:
      return fmt::format("{}", fmt::join(attribute.strings(), ","));
    default:
      throw InputError("Partita does not read the type of its attribute \"{}\"", attribute.name());
  }
}

// Why the model cannot have it, if there is more to say than that Partita lacks it.
std::string Remark(const OpDef* op) {
  if (op == nullptr || op->domain.empty()) return "";
  return fmt::format(" (it is in the domain \"{}\")", op->domain);
}

}  // namespace

bool IsStandard(const onnx::NodeProto& node, std::string_view op_type) {
  return node.op_type() == op_type && DomainOf(node.domain()).empty();
}

bool IsStructural(const onnx::NodeProto& node) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"Constant", "If", "Loop", "Scan", "SequenceMap", "SequenceEmpty", "SequenceConstruct",
       "SequenceInsert", "SequenceErase", "SequenceAt", "SequenceLength", "SplitToSequence",
       "ConcatFromSequence", "Optional", "OptionalHasElement", "OptionalGetElement"});
  return DomainOf(node.domain()).empty() && std::ranges::count(kNames, node.op_type()) > 0;
}

std::string_view SettingAt(const OpDef& op, int input) {
  const int place = input - (op.max_inputs > 0 ? 1 : 0);
  return place >= 0 && place < std::ssize(op.settings) ? op.settings[place] : "";
}

const onnx::GraphProto& GraphAttribute(const onnx::NodeProto& node, const std::string& name) {
  const auto found = std::ranges::find(node.attribute(), name, &AttributeProto::name);
  if (found == node.attribute().end() || !found->has_g()) throw InputError("it has no {}", name);
  return found->g();
}

Attributes PlainAttributesOf(const onnx::NodeProto& node) {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attribute()) {
    if (!attribute.has_g() && !attribute.has_tp())
      attributes[attribute.name()] = ImportAttribute(attribute);
  }
  return attributes;
}

const OpDef* OperatorOf(const onnx::NodeProto& node) {
  const std::string_view domain = DomainOf(node.domain());
  const OpDef* op = FindOp(node.op_type());
  if (op != nullptr && op->control != Control::kNone) return nullptr;
  if (op != nullptr && op->domain == domain) return op;
  // ONNX Runtime's quantiser may write these two in its own domain, with the standard meaning.
  if (domain == "com.microsoft" &&
      (node.op_type() == "QuantizeLinear" || node.op_type() == "DequantizeLinear"))
    return op;
  return domain.empty() ? nullptr : FindOp(fmt::format("{}.{}", domain, node.op_type()));
}

int64_t OpsetOf(const onnx::ModelProto& model) {
  const auto highest = [](const auto& opsets) {
    int64_t version = 0;
    for (const onnx::OperatorSetIdProto& opset : opsets) {
      if (DomainOf(opset.domain()).empty()) version = std::max(version, opset.version());
    }
    return version;
  };
  if (const int64_t own = highest(model.opset_import()); own > 0) return own;
  for (const onnx::FunctionProto& function : model.functions()) {
    if (const int64_t version = highest(function.opset_import()); version > 0) return version;
  }
  return INT64_MAX;
}

void CheckOperators(const onnx::GraphProto& graph) {
  std::set<std::string> unknown;
  for (const onnx::NodeProto& node : graph.node()) {
    const std::string_view domain = DomainOf(node.domain());
    if (IsStructural(node) || OperatorOf(node) != nullptr) continue;
    unknown.insert(fmt::format("{}{}{}{}", domain, domain.empty() ? "" : ".", node.op_type(),
                               Remark(FindOp(node.op_type()))));
  }
  if (unknown.empty()) return;
  throw InputError(
      "the model uses operators that Partita does not have: {}; `partita ops` lists those that it "
      "has",
      fmt::join(unknown, ", "));
}

void SetAttribute(const OpDef& op, std::string_view name, const Tensor& value,
                  Attributes& attributes) {
  const DType dtype = value.type().dtype;
  attributes[std::string(name)] =
      IsFloat(dtype) ? Attribute(value.ToVector<double>()) : value.ToVector<int64_t>();
  const std::string of_dtype = fmt::format("{}_dtype", name);
  if (op.Knows(of_dtype)) attributes[of_dtype] = static_cast<int64_t>(dtype);
}

Attributes AttributesOf(const onnx::NodeProto& node, const OpDef& op,
                        const std::filesystem::path& folder) {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.name() == kLeftOut)
      throw InputError("Partita does not know its attribute \"{}\"", kLeftOut);
    if (attribute.name() == "consumed_inputs") continue;  // A hint of the first opsets.
    if (attribute.has_t()) {
      SetAttribute(op, attribute.name(), ReadWhole(ImportTensor(attribute.t(), folder)),
                   attributes);
    } else {
      attributes[attribute.name()] = ImportAttribute(attribute);
    }
  }
  return attributes;
}

Source ConstantValue(const onnx::NodeProto& node, const std::filesystem::path& folder) {
  if (node.attribute_size() != 1) throw InputError("it must have exactly one attribute");
  const AttributeProto& value = node.attribute(0);
  if (value.has_t()) return ImportTensor(value.t(), folder);
  if (value.has_sparse_tensor()) return ImportSparseTensor(value.sparse_tensor(), folder);
  std::vector<double> floats(value.floats().begin(), value.floats().end());
  floats.insert(floats.end(), value.ints().begin(), value.ints().end());  // Text may say [1, 2].
  if (value.name() == "value_float") {
    const Attributes attributes = {{value.name(), ImportAttribute(value)}};
    return InMemory(Scalar(DType::kFloat32, FloatAttribute(attributes, value.name())));
  }
  if (value.name() == "value_floats") {
    return InMemory(Tensor::Of({DType::kFloat32, {std::ssize(floats)}}, floats));
  }
  if (value.name() == "value_int" && value.type() == AttributeProto::INT) {
    return InMemory(Tensor::Of({DType::kInt64, {}}, Shape{value.i()}));
  }
  if (value.name() == "value_ints" && value.type() == AttributeProto::INTS) {
    return InMemory(Tensor::Of({DType::kInt64, {value.ints_size()}}, value.ints()));
  }
  throw InputError("Partita does not read its attribute \"{}\"", value.name());
}

}  // namespace partita
