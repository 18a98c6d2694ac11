// The pieces from which the operator families build their signatures.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/define/op.h"
#include "graph/define/resampling.h"

namespace partita {

inline TensorType F32(Shape shape) { return {DType::kFloat32, std::move(shape)}; }

inline TensorType I64(Shape shape) { return {DType::kInt64, std::move(shape)}; }

inline TensorType U8(Shape shape) { return {DType::kUInt8, std::move(shape)}; }

inline TensorType I8(Shape shape) { return {DType::kInt8, std::move(shape)}; }

inline TensorType I32(Shape shape) { return {DType::kInt32, std::move(shape)}; }

// An operator that is only its parts, and takes as many inputs as its example has, or up to
// `optional` fewer.
OpDef Composed(std::string_view name, decltype(OpDef::expand) expand, Example example,
               std::vector<std::string_view> attributes = {}, size_t optional = 0);
// The same operator in the domain "partita".
OpDef Own(OpDef op);
OpDef TakingHalf(OpDef op);
// The same operator with so many inputs, of which any after the first `least` may be left out.
OpDef WithInputs(OpDef op, size_t least, size_t most);

OpDef WithSettings(OpDef op, std::vector<std::string_view> settings);
OpDef WithGradient(OpDef op, decltype(OpDef::gradient) gradient);
// The gradient of an operator that is constant wherever it is continuous.
inline Gradients Flat(const Backward& /*call*/) { return {std::nullopt}; }
// The gradient of one that only copies its input, perhaps to many places.
inline Gradients Passed(const Backward& call) { return {call.dy()}; }

// For the gradients of products: a factor of 0 counts as 1, and the zeros are counted apart.
Term Nonzero(const Term& x);
Term IsZero(const Term& x);  // 1 or 0, in the same dtype.
// The product of the factors other than x, from that of the nonzero ones and the count of zeros.
Term OtherFactors(const Term& x, const Term& nonzero_product, const Term& zeros);

// The gradient of an operator whose output at each position of `axis` is a weighted sum of some
// positions of its input.
Term GradientOfTaps(const Backward& call, int64_t axis, const std::vector<std::vector<Tap>>& taps);

// The indices in int64 and counted from the front. A run fails if one is not below `limit`.
Term CheckedIndices(const Term& indices, int64_t limit);

// A has_kernel for an operator that states its own rule but always runs as its parts.
inline bool NoKernel(const Types& /*inputs*/, const Attributes& /*attributes*/) { return false; }

// One for an operator whose parts deal with complex numbers.
inline bool IfReal(const Types& inputs, const Attributes& /*attributes*/) {
  return IsReal(inputs[0].dtype);
}

// A pointwise operator with as many inputs as its example has.
OpDef Elementwise(std::string_view name, decltype(OpDef::infer) infer, Types example,
                  double ops_per_element = 1);

// The dtype that all inputs share. Throws unless there is one and it is `allowed`.
DType CommonDType(const Types& inputs, bool (*allowed)(DType) = nullptr);

// An axis counted from the front, given one that may count from the back.
size_t NormalizeAxis(int64_t axis, size_t dims);
// The same for a list, which must not name an axis twice.
std::vector<int64_t> NormalizeAxes(std::vector<int64_t> axes, size_t dims);
std::vector<int64_t> AllAxes(size_t dims);
bool HasAxis(const std::vector<int64_t>& axes, size_t axis);

// NumPy's broadcasting: a factor for each dimension of the one output, which gets `dtype`.
Signature Broadcast(const Types& inputs, DType dtype);

// One input and one output like it, with a factor for each dimension. Those of `axes` get `kind`.
Signature AlongAxes(const TensorType& input, const std::vector<int64_t>& axes, Factor::Kind kind);

// The same, where the attribute "axis", which it normalises, is read with a reach.
Signature Along(const TensorType& input, Attributes& attributes, const Reach& reach);

}  // namespace partita
