#include "tensor/shape.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "tensor/error.h"

namespace partita {

int64_t NumElements(const Shape& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

std::string ToString(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string ToString(const TensorType& type) {
  return fmt::format("{}{}", ShortName(type.dtype), ToString(type.shape));
}

std::string FormatBytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  auto amount = static_cast<double>(bytes);
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return fmt::format("{:.{}g} {}", amount, amount < 999.5 ? 3 : 4, kUnits[unit]);
}

void CheckShape(const Shape& shape) {
  if (shape.size() > kMaxDims) {
    throw InputError("a shape has {} dimensions; the limit is {}", shape.size(), kMaxDims);
  }
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) throw InputError("shape {} has a negative size", ToString(shape));
    if (size > kMaxElements / count) {
      throw InputError("shape {} is past the limit of 2^42 elements", ToString(shape));
    }
    count *= std::max<int64_t>(size, 1);
  }
}

Box WholeBox(const Shape& shape) { return {Shape(shape.size(), 0), shape}; }

Box Intersect(const Box& a, const Box& b) {
  Box common = a;
  for (size_t d = 0; d < a.shape.size(); ++d) {
    const int64_t end = std::min(a.offset[d] + a.shape[d], b.offset[d] + b.shape[d]);
    common.offset[d] = std::max(a.offset[d], b.offset[d]);
    common.shape[d] = std::max<int64_t>(end - common.offset[d], 0);
  }
  return common;
}

Box Relative(const Box& inner, const Box& outer) {
  Box relative = inner;
  for (size_t d = 0; d < inner.offset.size(); ++d) relative.offset[d] -= outer.offset[d];
  return relative;
}

void ForEachSlab(const Shape& shape, int64_t max_elements,
                 const std::function<void(const Box&)>& visit) {
  if (NumElements(shape) == 0) return;
  Shape step = shape;
  int64_t room = std::max<int64_t>(max_elements, 1);
  for (size_t d = shape.size(); d-- > 0;) {
    step[d] = std::min(shape[d], room);
    room /= step[d];
  }
  Box slab = WholeBox(step);
  while (true) {
    visit(slab);
    size_t d = shape.size();
    for (; d > 0; --d) {
      int64_t& offset = slab.offset[d - 1];
      offset = offset + step[d - 1] < shape[d - 1] ? offset + step[d - 1] : 0;
      slab.shape[d - 1] = std::min(step[d - 1], shape[d - 1] - offset);
      if (offset != 0) break;
    }
    if (d == 0) return;
  }
}

}  // namespace partita
