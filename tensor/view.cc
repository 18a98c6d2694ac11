#include "tensor/view.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "tensor/row_walk.h"

namespace partita {
namespace {

template <typename T>
void CopyElements(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                  int64_t count) {
  const T* source = reinterpret_cast<const T*>(from);
  T* target = reinterpret_cast<T*>(to);
  if (from_stride == 0 && to_stride == 1) {
    std::fill_n(target, count, *source);
    return;
  }
  for (int64_t i = 0; i < count; ++i) target[i * to_stride] = source[i * from_stride];
}

// For more than 2 KiB, glibc may use `rep movsb`. On AMD's Zen that is three times slower
// if the target is a few bytes ahead of the source within their pages, as in a shifted row.
void CopyBytes(const std::byte* from, std::byte* to, int64_t bytes) {
  const uintptr_t ahead =
      (reinterpret_cast<uintptr_t>(to) - reinterpret_cast<uintptr_t>(from)) % 4096;
  const int64_t piece = ahead > 0 && ahead < 64 ? 2048 : bytes;
  for (int64_t done = 0; done < bytes; done += piece)
    std::memcpy(to + done, from + done, std::min(piece, bytes - done));
}

}  // namespace

Window DenseWindow(const Shape& shape) {
  Window window{shape, Shape(shape.size())};
  int64_t stride = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    window.strides[d] = stride;
    stride *= shape[d];
  }
  return window;
}

Window Turned(Window matrix) {
  std::ranges::reverse(matrix.shape);
  std::ranges::reverse(matrix.strides);
  return matrix;
}

Shape BroadcastStrides(const Shape& shape, const Shape& strides, size_t dims) {
  Shape broadcast(dims - shape.size(), 0);
  for (size_t d = 0; d < shape.size(); ++d) broadcast.push_back(shape[d] == 1 ? 0 : strides[d]);
  return broadcast;
}

bool IsDense(const Window& window) {
  if (NumElements(window.shape) == 0) return true;
  int64_t stride = 1;
  for (size_t d = window.shape.size(); d-- > 0;) {
    if (window.shape[d] != 1 && window.strides[d] != stride) return false;
    stride *= window.shape[d];
  }
  return true;
}

int64_t ExtentOf(const Window& window) {
  int64_t extent = 1;
  for (size_t d = 0; d < window.shape.size(); ++d) {
    if (window.strides[d] < 0 || window.shape[d] == 0) return 0;
    extent += (window.shape[d] - 1) * window.strides[d];
  }
  return extent;
}

Window Crop(const Window& window, const Box& box) {
  Window cropped{box.shape, window.strides, window.offset};
  if (box.empty()) return cropped;
  for (size_t d = 0; d < box.offset.size(); ++d)
    cropped.offset += box.offset[d] * window.strides[d];
  return cropped;
}

View Crop(const View& view, const Box& box) {
  return {view.dtype, view.base, Crop(view.window, box)};
}

View InParts(View view) {
  if (!IsComplex(view.dtype)) return view;
  view.dtype = PartOf(view.dtype);
  view.window.offset *= 2;
  for (int64_t& stride : view.window.strides) stride *= 2;
  view.window.shape.push_back(2);
  view.window.strides.push_back(1);
  return view;
}

void CopyRow(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
             int64_t count, int64_t element_size) {
  if (from_stride == 1 && to_stride == 1) {
    CopyBytes(from, to, count * element_size);
  } else if (element_size == 1) {
    CopyElements<uint8_t>(from, from_stride, to, to_stride, count);
  } else if (element_size == 2) {
    CopyElements<uint16_t>(from, from_stride, to, to_stride, count);
  } else if (element_size == 4) {
    CopyElements<uint32_t>(from, from_stride, to, to_stride, count);
  } else if (element_size == 8) {
    CopyElements<uint64_t>(from, from_stride, to, to_stride, count);
  } else {
    CopyElements<std::array<uint64_t, 2>>(from, from_stride, to, to_stride, count);
  }
}

void Copy(const View& from, const View& to) {
  constexpr int64_t kCacheLine = 64;
  constexpr int64_t kStrip = 32;
  const int64_t size = SizeOf(from.dtype);
  const RowWalk walk(from.window.shape, {from.window.strides, to.window.strides});
  const int64_t from_step = walk.step(0);
  const int64_t to_step = walk.step(1);
  // A transposing copy goes in narrow strips, so that the next row finds its lines still cached.
  const bool transposes = std::max(std::abs(from_step), std::abs(to_step)) * size >= kCacheLine;
  const int64_t strip = transposes ? kStrip : walk.length();
  for (int64_t start = 0; start < walk.length(); start += strip) {
    const int64_t count = std::min(strip, walk.length() - start);
    const std::byte* source = from.data() + (start * from_step * size);
    std::byte* target = to.data() + (start * to_step * size);
    walk.ForEach([&](const RowWalk::Offsets& at) {
      CopyRow(source + (at[0] * size), from_step, target + (at[1] * size), to_step, count, size);
    });
  }
}

}  // namespace partita
