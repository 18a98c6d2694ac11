// The operator families, and the pieces from which they build their signatures.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/ops/op.h"

namespace partita {

std::vector<OpDef> ElementwiseOps();
std::vector<OpDef> ReduceOps();
std::vector<OpDef> NormalizeOps();
std::vector<OpDef> MatMulOps();
std::vector<OpDef> ShapeOps();
std::vector<OpDef> IndexOps();
std::vector<OpDef> CustomOps();

inline TensorType F32(Shape shape) { return {DType::kFloat32, std::move(shape)}; }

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

}  // namespace partita
