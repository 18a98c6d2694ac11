// Shapes, tensor types, and boxes: the rectangular parts of a tensor that ranks hold.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tensor/dtype.h"

namespace partita {

using Shape = std::vector<int64_t>;

inline constexpr size_t kMaxDims = 16;
// Leaves room in 64 bits for a tensor's bytes summed over every rank.
inline constexpr int64_t kMaxElements = int64_t{1} << 42;

// `size` must not be negative.
constexpr int64_t DivideUp(int64_t size, int64_t by) { return (size + by - 1) / by; }
constexpr int64_t RoundUp(int64_t size, int64_t unit) { return DivideUp(size, unit) * unit; }

int64_t NumElements(const Shape& shape);
std::string ToString(const Shape& shape);  // "[64,32]"

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;

  int64_t bytes() const { return NumElements(shape) * SizeOf(dtype); }
  bool operator==(const TensorType&) const = default;
};

std::string ToString(const TensorType& type);  // "f32[64,32]"
std::string FormatBytes(int64_t bytes);        // "7 KiB"

// Throws InputError for a negative size, or past kMaxDims or kMaxElements.
void CheckShape(const Shape& shape);

struct Box {
  Shape offset;
  Shape shape;

  bool empty() const { return NumElements(shape) == 0; }
  bool operator==(const Box&) const = default;
};

Box WholeBox(const Shape& shape);
Box Intersect(const Box& a, const Box& b);
// `inner` as seen from the corner of `outer`.
Box Relative(const Box& inner, const Box& outer);

// Covers `shape` with boxes of at most `max_elements` (and at least one), each a consecutive run
// of the row-major order, and visits them in that order.
void ForEachSlab(const Shape& shape, int64_t max_elements,
                 const std::function<void(const Box&)>& visit);

}  // namespace partita
