// Softmax of float32 along the last axis, compiled once for each instruction set.
#include <limits>
#include <utility>

#include "engine/kernels/kernel.h"
#include "engine/kernels/simd/pointwise.h"
#include "tensor/row_walk.h"
#include "tensor/view.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/normalize.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

void SoftmaxRow(const float* x, float* y, int64_t count) {
  const int64_t tail = count % kLanes;
  const int64_t body = count - tail;
  const Vector last = LoadTail(x + body, tail, -std::numeric_limits<float>::infinity());
  Vector max = last;
  for (int64_t i = 0; i < body; i += kLanes) max = hn::Max(max, Load(x + i));
  max = hn::MaxOfLanes(Floats(), max);

  Vector sum = Splat(0);
  if (tail > 0) {
    sum = VectorExp(hn::Sub(last, max));
    StoreTail(sum, y + body, tail);
  }
  for (int64_t i = 0; i < body; i += kLanes) {
    const Vector exp = VectorExp(hn::Sub(Load(x + i), max));
    Store(exp, y + i);
    sum = hn::Add(sum, exp);
  }
  const float scale = 1 / hn::GetLane(hn::SumOfLanes(Floats(), sum));
  for (int64_t i = 0; i < count; ++i) y[i] *= scale;
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(SoftmaxRow);

void SoftmaxOfRow(const float* x, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(SoftmaxRow)(x, y, count);
}

namespace {

Kernel MakeSoftmax(const KernelSpec& spec) {
  const Operand& input = spec.inputs[0];
  Shape rows = input.box.shape;
  const int64_t count = std::exchange(rows.back(), 1);
  const int64_t step = input.strides.back();
  const RowWalk walk(rows, {input.strides, spec.outputs[0].strides});
  return [=](Pointers data, const KernelContext& /*context*/) {
    walk.ForEachElement([&](const RowWalk::Offsets& at) {
      const std::byte* x = data[0] + (at[0] * ptrdiff_t{sizeof(float)});
      std::byte* y = data[1] + (at[1] * ptrdiff_t{sizeof(float)});
      if (step != 1) CopyRow(std::exchange(x, y), step, y, 1, count, sizeof(float));
      SoftmaxOfRow(reinterpret_cast<const float*>(x), reinterpret_cast<float*>(y), count);
    });
  };
}

}  // namespace

KernelTable NormalizeKernels() { return {{"Softmax", MakeSoftmax}}; }

}  // namespace partita
#endif
