// Matrix products.
#include <algorithm>
#include <cmath>

#include "graph/define/packings.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

bool CanMultiply(DType dtype) { return IsNumberOrComplex(dtype) && SizeOf(dtype) >= 4; }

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

Terms ExpandComplexProducts(const Call& call) {
  const Terms a = {call[0].Real(), call[0].Imag()};
  const Terms b = {call[1].Real(), call[1].Imag()};
  const auto product = [&](size_t i, size_t j) { return Binary("MatMul", a[i], b[j]); };
  return {Binary("Complex", product(0, 0) - product(1, 1), product(0, 1) + product(1, 0))};
}

// Integers run on the portable build of Eigen, and count as so many more flops.
// A product with a vector reads its operands where they are; any other packs them first.
void MatMulWork(const Types& inputs, const Types& outputs, const Attributes& /*attributes*/,
                Work& work) {
  const int64_t k = inputs[0].shape.back();
  const DType dtype = inputs[0].dtype;
  const double slowness = dtype == DType::kFloat32 ? 1 : dtype == DType::kFloat64 ? 2 : 6;
  constexpr double kOpsToStartARow = 250;  // In Eigen, where it shows if rows are short.
  const double rows =
      static_cast<double>(NumElements(inputs[0].shape)) / std::max(static_cast<double>(k), 1.0);
  work.vector_ops = IsFloat(dtype) ? 0 : kOpsToStartARow * rows;
  work.matrix_flops =
      2 * slowness * static_cast<double>(NumElements(outputs[0].shape)) * static_cast<double>(k);
  if (NumElements(inputs[0].shape) > k && NumElements(inputs[1].shape) > k) {
    work.packed_bytes = work.bytes_read[0] + work.bytes_read[1];
  }
}

std::string_view MatMulPacking(size_t input, const Types& shards,
                               const Attributes& /*attributes*/) {
  constexpr int64_t kFewestColumns = 16;  // Fewer would leave most of each vector empty.
  const TensorType& b = shards[1];
  const bool suits =
      input == 1 && b.shape.size() == 2 &&
      (IsHalf(b.dtype) || (b.dtype == DType::kFloat32 && b.shape[1] >= kFewestColumns));
  return suits ? kPanels : "";
}

Term Scale(const Call& call, const std::string& name, const Term& x) {
  const double scale = call.Float(name, 1);
  if (scale == 1) return x;
  if (IsFloat(x.dtype())) return (x * scale).Named(name);
  if (scale != std::trunc(scale) || std::abs(scale) > INT32_MAX) {
    throw InputError("{} must be a whole number for {}, not {}", name, Name(x.dtype()), scale);
  }
  return (x * Constant(call.body, x.dtype(), {}, static_cast<int64_t>(scale))).Named(name);
}

// The bias is a part of its own, so it is added once, after any partial products are summed.
Terms ExpandGemm(const Call& call) {
  const auto operand = [&](const Term& x, const std::string& flag) {
    return call.Flag(flag) && x.dims() >= 2 ? x.Transposed().Named(flag) : x;
  };
  if (call[1].dims() != 2)
    throw InputError("it multiplies by a matrix, not by {}", ToString(call[1].shape()));
  const Term product = Scale(
      call, "alpha", Binary("MatMul", operand(call[0], "transA"), operand(call[1], "transB")));
  if (!call.Has(2) || call.Float("beta", 1) == 0) return {product};
  const Term sum = (product + Scale(call, "beta", call[2])).Named("bias");
  if (sum.shape() != product.shape()) {
    throw InputError("the bias {} is larger than the product {}", ToString(call[2].shape()),
                     ToString(product.shape()));
  }
  return {sum};
}

Term AsMatrix(const Term& x) {
  return x.Reshape({NumElements({x.shape().begin(), x.shape().end() - 1}), x.Size(-1)});
}

// The transpose of a times b, summed over their batch: one deep product, not one for each matrix.
Term OverAllRows(const Term& a, const Term& b) {
  return Binary("MatMul", AsMatrix(a).Transposed(), AsMatrix(b));
}

Gradients MatMulGradient(const Backward& call) {
  const bool row = call[0].dims() == 1;
  const bool column = call[1].dims() == 1;
  const Term a = row ? call[0].Unsqueeze({0}) : call[0];
  const Term b = column ? call[1].Before(1) : call[1];
  Term dy = column ? call.dy().Before(1) : call.dy();
  if (row) dy = dy.Unsqueeze({-2});
  const Term da = Binary("MatMul", dy, b.Transposed());
  const Term db = b.dims() == 2 ? OverAllRows(a, dy) : Binary("MatMul", a.Transposed(), dy);
  return {da, column ? db.Squeeze(-1) : db};
}

// Unlike that of its parts, a weight's gradient is dense in the order in which the weight is
// stored.
Gradients GemmGradient(const Backward& call) {
  if (call.Flag("transA") || !call.Flag("transB")) return {};
  const Term dy = Scale(call, "alpha", call.dy());
  Gradients gradients = {Binary("MatMul", dy, call[1]), OverAllRows(dy, call[0])};
  if (call.Has(2) && call.Float("beta", 1) != 0)
    gradients.emplace_back(Scale(call, "beta", call.dy()));
  return gradients;
}

}  // namespace

std::vector<OpDef> MatMulOps() {
  return {{.name = "MatMul",
           .min_inputs = 2,
           .max_inputs = 2,
           .infer = InferMatMul,
           .expand = ExpandComplexProducts,
           .has_kernel = IfReal,
           .gradient = MatMulGradient,
           .work = MatMulWork,
           .tiling = Tiling::kProduct,
           .packing = MatMulPacking,
           .example = {{F32({6, 5}), F32({5, 4})}}},
          {.name = "Gemm",
           .min_inputs = 2,
           .max_inputs = 3,
           .attributes = {"alpha", "beta", "transA", "transB"},
           .expand = ExpandGemm,
           .gradient = GemmGradient,
           .example = {{F32({6, 5}), F32({5, 4}), F32({4})}}}};
}

}  // namespace partita
