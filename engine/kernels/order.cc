// Running totals and the largest k, along an axis that the rank has whole.
#include <algorithm>
#include <numeric>

#include "engine/kernels/lines.h"
#include "tensor/reduction.h"

namespace partita {
namespace {

// Floats accumulate in float64, so that where the cuts fall hardly shows in the result.
template <Reduction R, typename T>
Kernel MakeScan(const KernelSpec& spec) {
  using Total = std::conditional_t<kIsComplex<T>, std::complex<double>,
                                   std::conditional_t<std::is_floating_point_v<T>, double, T>>;
  const bool exclusive = IntAttribute(spec.attributes, "exclusive", 0) != 0;
  const bool reverse = IntAttribute(spec.attributes, "reverse", 0) != 0;
  return [=, lines = Lines(spec)](Pointers data, const KernelContext& /*context*/) {
    lines.starts.ForEachElement([&](const RowWalk::Offsets& at) {
      const T* x = reinterpret_cast<const T*>(data[0]) + at[0];
      T* y = reinterpret_cast<T*>(data[1]) + at[1];
      Total total = Neutral<R, Total>();
      for (int64_t n = 0; n < lines.count; ++n) {
        const int64_t i = reverse ? lines.count - 1 - n : n;
        const Total next = Combine<R, Total>(total, x[i * lines.in_step]);
        y[i * lines.out_step] = static_cast<T>(exclusive ? total : next);
        total = next;
      }
    });
  };
}

template <typename T>
Kernel MakeLogScan(const KernelSpec& spec) {
  const bool reverse = IntAttribute(spec.attributes, "reverse", 0) != 0;
  return [=, lines = Lines(spec)](Pointers data, const KernelContext& /*context*/) {
    lines.starts.ForEachElement([&](const RowWalk::Offsets& at) {
      double total = Neutral<Reduction::kMax, double>();
      for (int64_t n = 0; n < lines.count; ++n) {
        const int64_t i = reverse ? lines.count - 1 - n : n;
        const double x = reinterpret_cast<const T*>(data[0])[at[0] + (i * lines.in_step)];
        const double larger = Combine<Reduction::kMax>(total, x);
        total = std::isinf(larger) ? larger : larger + std::log1p(std::exp(-std::abs(total - x)));
        reinterpret_cast<T*>(data[1])[at[1] + (i * lines.out_step)] = static_cast<T>(total);
      }
    });
  };
}

template <typename T>
Kernel MakeTopK(const KernelSpec& spec) {
  const Lines lines(spec);
  const bool largest = IntAttribute(spec.attributes, "largest", 1) != 0;
  return [=, size = spec.inputs[0].box.shape[lines.axis]](Pointers data,
                                                          const KernelContext& /*context*/) {
    std::vector<int64_t> best;  // A heap, with the worst on top.
    lines.starts.ForEachElement([&](const RowWalk::Offsets& at) {
      const auto x = [&](int64_t i) {
        return reinterpret_cast<const T*>(data[0])[at[0] + (i * lines.in_step)];
      };
      const auto better = [&](int64_t i, int64_t j) {
        if (Below(x(i), x(j))) return !largest;
        return Below(x(j), x(i)) ? largest : i < j;
      };
      best.resize(lines.count);
      std::iota(best.begin(), best.end(), 0);
      std::ranges::make_heap(best, better);
      for (int64_t i = lines.count; i < size; ++i) {
        if (!better(i, best.front())) continue;
        std::ranges::pop_heap(best, better);
        best.back() = i;
        std::ranges::push_heap(best, better);
      }
      std::ranges::sort_heap(best, better);
      for (int64_t n = 0; n < lines.count; ++n) {
        reinterpret_cast<T*>(data[1])[at[1] + (n * lines.out_step)] = x(best[n]);
        reinterpret_cast<int64_t*>(data[2])[at[1] + (n * lines.out_step)] = best[n];
      }
    });
  };
}

template <Reduction R>
Kernel MakeAnyScan(const KernelSpec& spec) {
  const DType dtype = spec.outputs[0].whole.dtype;
  if (dtype == DType::kComplex64) return MakeScan<R, std::complex<float>>(spec);
  if (dtype == DType::kComplex128) return MakeScan<R, std::complex<double>>(spec);
  return ForComputedDType(dtype,
                          [&]<typename T>(std::type_identity<T>) { return MakeScan<R, T>(spec); });
}

Kernel MakeAnyTopK(const KernelSpec& spec) {
  return ForComputedDType(spec.outputs[0].whole.dtype,
                          [&]<typename T>(std::type_identity<T>) { return MakeTopK<T>(spec); });
}

}  // namespace

KernelTable OrderKernels() {
  return {{"CumSum", MakeAnyScan<Reduction::kSum>},
          {"CumProd", MakeAnyScan<Reduction::kProduct>},
          {"LogCumSumExp",
           [](const KernelSpec& spec) {
             return spec.outputs[0].whole.dtype == DType::kFloat32 ? MakeLogScan<float>(spec)
                                                                   : MakeLogScan<double>(spec);
           }},
          {"TopK", MakeAnyTopK}};
}

}  // namespace partita
