// Pooling along one axis, from a shard with its halo.
#include <algorithm>
#include <array>
#include <cmath>

#include "engine/kernels/lines.h"
#include "engine/kernels/simd/pointwise.h"
#include "graph/define/sliding.h"
#include "tensor/reduction.h"

namespace partita {
namespace {

// The taps of one window that meet the input.
struct Taps {
  int64_t first;  // Its position in the shard.
  int64_t count;
  int64_t divisor;
};

// The taps of the window at `start` that fall before `end`.
int64_t TapsBefore(const Sliding& sliding, int64_t start, int64_t end) {
  return std::clamp<int64_t>((end - start + sliding.dilation - 1) / sliding.dilation, 0,
                             sliding.window);
}

std::vector<Taps> WindowsOf(const KernelSpec& spec, const Lines& lines, const Sliding& sliding,
                            const std::string& mode) {
  const Operand& input = spec.inputs[0];
  const int64_t size = input.whole.shape[lines.axis];
  std::vector<Taps> windows;
  for (int64_t i = 0; i < lines.count; ++i) {
    const int64_t start = sliding.Source(spec.outputs[0].box.offset[lines.axis] + i, 0).value();
    const int64_t skipped = TapsBefore(sliding, start, 0);
    const int64_t count = TapsBefore(sliding, start, size) - skipped;
    const int64_t counted =
        mode == "mean" ? count : TapsBefore(sliding, start, size + sliding.after);
    windows.push_back({start + (skipped * sliding.dilation) - input.box.offset[lines.axis], count,
                       mode == "sum" ? 1 : counted});
  }
  return windows;
}

// Both ways are free of branches on the values, which no processor could predict.
template <typename T>
Kernel MakeMaxPool(DType dtype, const Lines& lines, const std::vector<Taps>& windows,
                   int64_t step) {
  const RowFunction max = FindPointwise("Max")->rows.at(dtype);
  const bool across = lines.starts.step(0) == 1 && lines.starts.step(1) == 1;
  return [=](Pointers data, const KernelContext& /*context*/) {
    const int64_t beside = lines.starts.length();
    const auto each_window = [&](const RowWalk::Offsets& at, auto visit) {
      const T* x = reinterpret_cast<const T*>(data[0]) + at[0];
      T* y = reinterpret_cast<T*>(data[1]) + at[1];
      for (const Taps& taps : windows) {
        visit(x + (taps.first * lines.in_step), taps.count, y);
        y += lines.out_step;
      }
    };
    const auto rows = [&](const T* x, int64_t count, T* y) {
      if (count == 0) std::fill_n(y, beside, Neutral<Reduction::kMax, T>());
      for (int64_t t = std::min<int64_t>(count, 2) - 1; t >= 0 && t < count; ++t) {
        const std::array pair = {reinterpret_cast<const std::byte*>(t < 2 ? x : y),
                                 reinterpret_cast<const std::byte*>(x + (t * step))};
        max(pair.data(), reinterpret_cast<std::byte*>(y), beside);
      }
    };
    const auto one = [&](const T* x, int64_t count, T* y) {
      T best = Neutral<Reduction::kMax, T>();
      for (int64_t t = 0; t < count; ++t) {
        const T value = x[t * step];
        if (std::isnan(value)) [[unlikely]] {
          best = value;
          break;
        }
        best = best > value ? best : value;
      }
      *y = best;
    };
    if (across && beside > 1) {
      lines.starts.ForEach([&](const RowWalk::Offsets& at) { each_window(at, rows); });
    } else {
      lines.starts.ForEachElement([&](const RowWalk::Offsets& at) { each_window(at, one); });
    }
  };
}

template <typename T>
Kernel MakePool(const KernelSpec& spec) {
  const Lines lines(spec);
  const Sliding sliding = PoolSliding(spec.attributes);
  const std::string mode = TextAttribute(spec.attributes, "mode", "max");
  const int64_t step = sliding.dilation * lines.in_step;
  const auto pooling = [&](auto pool) -> Kernel {
    return [=, windows = WindowsOf(spec, lines, sliding, mode)](Pointers data,
                                                                const KernelContext& /*context*/) {
      const T* x = reinterpret_cast<const T*>(data[0]);
      auto* y = reinterpret_cast<decltype(pool(x, Taps()))*>(data[1]);
      lines.ForEachOutput([&](int64_t line, int64_t out, int64_t position) {
        y[out] = pool(x + line + (windows[position].first * lines.in_step), windows[position]);
      });
    };
  };
  if (mode == "max")
    return MakeMaxPool<T>(spec.inputs[0].whole.dtype, lines, WindowsOf(spec, lines, sliding, mode),
                          step);
  if (mode == "argmax") {
    return pooling(
        [=, offset = spec.inputs[0].box.offset[lines.axis]](const T* x, const Taps& taps) {
          int64_t best = 0;
          for (int64_t t = 1; t < taps.count && !std::isnan(x[best * step]); ++t) {
            if (!(x[t * step] <= x[best * step])) best = t;
          }
          return taps.count == 0 ? 0 : offset + taps.first + (best * sliding.dilation);
        });
  }
  return pooling([=](const T* x, const Taps& taps) {
    double total = 0;
    for (int64_t t = 0; t < taps.count; ++t) total += static_cast<double>(x[t * step]);
    return static_cast<T>(total / static_cast<double>(taps.divisor));
  });
}

Kernel MakeAnyPool(const KernelSpec& spec) {
  return ForComputedDType(spec.inputs[0].whole.dtype,
                          [&]<typename T>(std::type_identity<T>) { return MakePool<T>(spec); });
}

}  // namespace

KernelTable PoolKernels() { return {{"Pool", MakeAnyPool}}; }

}  // namespace partita
