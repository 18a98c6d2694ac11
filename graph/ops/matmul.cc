// Matrix products.
#include <algorithm>
#include <cmath>

#include "graph/error.h"
#include "graph/graph.h"
#include "graph/ops/families.h"

namespace partita {
namespace {

bool CanMultiply(DType dtype) { return IsNumber(dtype) && SizeOf(dtype) >= 4; }

TensorType BatchOf(TensorType type) {
  type.shape.resize(std::max<size_t>(type.shape.size(), 2) - 2);
  return type;
}

// NumPy's matmul. The factors are the batch dimensions, then m, k and n; a vector lacks m or n.
Signature InferMatMul(const Types& inputs, Attributes& /*attributes*/) {
  const DType dtype = CommonDType(inputs, CanMultiply);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  if (a.empty() || b.empty() || a.back() != b[std::max<size_t>(b.size(), 2) - 2]) {
    throw InputError("shapes {} and {} do not multiply", ToString(a), ToString(b));
  }
  Signature signature = Broadcast({BatchOf(inputs[0]), BatchOf(inputs[1])}, dtype);
  ShardingRule& rule = signature.rule;
  const auto add_free_factor = [&](size_t input, int64_t size) {
    const size_t factor = rule.AddFactor(size);
    rule.inputs[input].emplace_back(factor);
    rule.outputs[0].emplace_back(factor);
    signature.outputs[0].shape.push_back(size);
  };
  if (a.size() > 1) add_free_factor(0, a[a.size() - 2]);
  const size_t k = rule.AddFactor(a.back(), Factor::Kind::kReduced);
  for (FactorMap& input : rule.inputs) input.emplace_back(k);
  if (b.size() > 1) add_free_factor(1, b.back());
  return signature;
}

// Other dtypes than float32 run on the portable build of Eigen, and count as so many more flops.
// A product with a vector reads its operands where they are; any other packs them first.
void MatMulWork(const Types& inputs, const Types& outputs, const Attributes& /*attributes*/,
                Work& work) {
  const int64_t k = inputs[0].shape.back();
  const double slowness = inputs[0].dtype == DType::kFloat32 ? 1 : 6;
  work.vector_ops = 0;
  work.matrix_flops =
      2 * slowness * static_cast<double>(NumElements(outputs[0].shape)) * static_cast<double>(k);
  if (NumElements(inputs[0].shape) > k && NumElements(inputs[1].shape) > k) {
    work.packed_bytes = work.bytes_read[0] + work.bytes_read[1];
  }
}

ValueId Scale(Graph& body, const std::string& name, ValueId value, const Attributes& attributes) {
  const double scale = FloatAttribute(attributes, name, 1);
  if (scale == 1) return value;
  const DType dtype = body.type(value).dtype;
  if (IsFloat(dtype)) {
    return body.Apply("Mul", name, {value, body.AddConstant(name, InMemory(Scalar(dtype, scale)))});
  }
  if (scale != std::trunc(scale) || std::abs(scale) > INT32_MAX) {
    throw InputError("{} must be a whole number for {}, not {}", name, Name(dtype), scale);
  }
  const Tensor whole = Tensor::Of({dtype, {}}, Shape{static_cast<int64_t>(scale)});
  return body.Apply("Mul", name, {value, body.AddConstant(name, InMemory(whole))});
}

// The bias is a part of its own, so it is added once, after any partial products are summed.
std::vector<ValueId> ExpandGemm(Graph& body, const std::vector<ValueId>& inputs,
                                const Attributes& attributes) {
  const auto operand = [&](ValueId value, const std::string& flag) {
    if (body.type(value).shape.size() != 2) {
      throw InputError("it multiplies matrices, not {}", ToString(body.type(value)));
    }
    return IntAttribute(attributes, flag, 0) != 0 ? body.Apply("Transpose", flag, {value}) : value;
  };
  ValueId product =
      body.Apply("MatMul", "matmul", {operand(inputs[0], "transA"), operand(inputs[1], "transB")});
  product = Scale(body, "alpha", product, attributes);
  if (inputs.size() == 2 || FloatAttribute(attributes, "beta", 1) == 0) return {product};
  const ValueId sum =
      body.Apply("Add", "bias", {product, Scale(body, "beta", inputs[2], attributes)});
  if (body.type(sum) != body.type(product)) {
    throw InputError("the bias {} is larger than the product {}", ToString(body.type(inputs[2])),
                     ToString(body.type(product)));
  }
  return {sum};
}

}  // namespace

std::vector<OpDef> MatMulOps() {
  return {{.name = "MatMul",
           .min_inputs = 2,
           .max_inputs = 2,
           .infer = InferMatMul,
           .work = MatMulWork,
           .example = {{F32({6, 5}), F32({5, 4})}}},
          {.name = "Gemm",
           .min_inputs = 2,
           .max_inputs = 3,
           .attributes = {"alpha", "beta", "transA", "transB"},
           .expand = ExpandGemm,
           .example = {{F32({6, 5}), F32({5, 4}), F32({4})}}}};
}

}  // namespace partita
