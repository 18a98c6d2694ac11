// Resampling along one axis, from a shard with its halo.
#include "engine/kernels/lines.h"
#include "graph/define/resampling.h"

namespace partita {
namespace {

template <typename T>
Kernel MakeResample(const KernelSpec& spec) {
  const Lines lines(spec);
  const Operand& input = spec.inputs[0];
  const Resampling resampling(spec.attributes, input.whole.shape[lines.axis]);
  std::vector<std::vector<Tap>> filters;  // Their positions count elements of the shard's memory.
  for (int64_t i = 0; i < lines.count; ++i) {
    for (Tap& tap :
         filters.emplace_back(resampling.TapsOf(spec.outputs[0].box.offset[lines.axis] + i))) {
      tap.position = (tap.position - input.box.offset[lines.axis]) * lines.in_step;
    }
  }
  const auto outside = static_cast<T>(FloatAttribute(spec.attributes, "extrapolation_value", 0));
  return [=](Pointers data, const KernelContext& /*context*/) {
    const T* x = reinterpret_cast<const T*>(data[0]);
    T* y = reinterpret_cast<T*>(data[1]);
    lines.ForEachOutput([&](int64_t line, int64_t out, int64_t position) {
      const std::vector<Tap>& taps = filters[position];
      if (taps.size() <= 1) {
        y[out] = taps.empty() ? outside : x[line + taps[0].position];
        return;
      }
      double total = 0;
      for (const Tap& tap : taps) total += tap.weight * static_cast<double>(x[line + tap.position]);
      y[out] = static_cast<T>(total);
    });
  };
}

Kernel MakeAnyResample(const KernelSpec& spec) {
  return ForComputedDType(spec.inputs[0].whole.dtype,
                          [&]<typename T>(std::type_identity<T>) { return MakeResample<T>(spec); });
}

}  // namespace

KernelTable ResizeKernels() { return {{"Resample", MakeAnyResample}}; }

}  // namespace partita
