// Strided access to memory that someone else owns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace partita {

// Where a tensor's elements lie in a buffer or a file. Strides and offset count elements.
struct Window {
  Shape shape;
  Shape strides;
  int64_t offset = 0;
};

Window DenseWindow(const Shape& shape);  // Row-major, without gaps.
bool IsDense(const Window& window);
// How many elements of memory it spans from its first one on; 0 if a stride is negative.
int64_t ExtentOf(const Window& window);
Window Crop(const Window& window, const Box& box);
Window Turned(Window matrix);  // Its transpose.
// The strides with which dimensions of `shape` and `strides` are broadcast to `dims` dimensions.
Shape BroadcastStrides(const Shape& shape, const Shape& strides, size_t dims);

struct View {
  DType dtype = DType::kFloat32;
  std::byte* base = nullptr;
  Window window;

  std::byte* data() const { return base + (window.offset * SizeOf(dtype)); }
  int64_t size() const { return NumElements(window.shape); }
  int64_t bytes() const { return size() * SizeOf(dtype); }
};

View Crop(const View& view, const Box& box);

// Complex numbers as floats, with a last dimension for their two parts. Other views stay.
View InParts(View view);
inline View Turned(const View& matrix) {
  return {matrix.dtype, matrix.base, Turned(matrix.window)};
}

inline View BytesView(void* data, int64_t size) {
  return {DType::kUInt8, static_cast<std::byte*>(data), DenseWindow({size})};
}
// The memory of a dense view.
inline std::string_view BytesOf(const View& view) {
  return {reinterpret_cast<const char*>(view.data()), static_cast<size_t>(view.bytes())};
}

// Copies between views of one shape and dtype that do not overlap.
void Copy(const View& from, const View& to);

// Copies `count` elements of `element_size` bytes. Strides count elements and may be 0.
void CopyRow(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
             int64_t count, int64_t element_size);

}  // namespace partita
