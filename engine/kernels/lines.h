// The loops of a kernel that works along one axis.
#pragma once

#include <cmath>

#include <cstdint>
#include <type_traits>

#include "engine/kernels/kernel.h"
#include "tensor/row_walk.h"

namespace partita {

// The lines of the first input and the first output along the attribute "axis".
struct Lines {
  explicit Lines(const KernelSpec& spec)
      : axis(IntAttribute(spec.attributes, "axis")),
        starts(Without(spec.outputs[0].box.shape, axis),
               {spec.inputs[0].strides, spec.outputs[0].strides}),
        count(spec.outputs[0].box.shape[axis]),
        in_step(spec.inputs[0].strides[axis]),
        out_step(spec.outputs[0].strides[axis]) {}

  // Calls `visit(start of the input's line, output element, position in the line)`, in the order
  // of the output's memory.
  template <typename Visit>
  void ForEachOutput(Visit visit) const {
    const int64_t beside = starts.step(1) < out_step ? starts.length() : 1;
    starts.ForEach([&](const RowWalk::Offsets& at) {
      for (int64_t first = 0; first < starts.length(); first += beside) {
        for (int64_t position = 0; position < count; ++position) {
          for (int64_t i = first; i < first + beside; ++i) {
            visit(at[0] + (i * starts.step(0)),
                  at[1] + (i * starts.step(1)) + (position * out_step), position);
          }
        }
      }
    });
  }

  static Shape Without(Shape shape, int64_t axis) {
    shape[axis] = 1;
    return shape;
  }

  int64_t axis;
  RowWalk starts;
  int64_t count;  // Of the output's line.
  int64_t in_step;
  int64_t out_step;
};

// NaN is above every number, as in NumPy's sort.
template <typename T>
bool Below(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return a < b || (std::isnan(b) && !std::isnan(a));
  return a < b;
}

// `make(std::type_identity<T>())`, for a dtype that is not a 16-bit float.
template <typename Make>
Kernel ForComputedDType(DType dtype, Make make) {
  return VisitDType(dtype, [&]<typename T>(std::type_identity<T> type) -> Kernel {
    if constexpr (kIsHalf<T>) {
      throw std::logic_error("16-bit floats are computed in float32");
    } else {
      return make(type);
    }
  });
}

}  // namespace partita
