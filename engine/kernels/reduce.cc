// Reductions within a shard, compiled once for each instruction set. float32 sums and products
// accumulate in float64, so that where the cuts fall hardly shows in the result.
#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <type_traits>

#include "engine/kernels/kernel.h"
#include "tensor/reduction.h"
#include "tensor/row_walk.h"
#include "tensor/tensor.h"

#ifndef PARTITA_REDUCE_LOOPS_
#define PARTITA_REDUCE_LOOPS_
namespace partita {
namespace {

struct ReduceLoops {
  RowWalk kept;     // Over the input and the output.
  RowWalk reduced;  // Over the input.
  double divisor;   // The global count for a mean, and otherwise 1.
};

using ReduceFunction = void (*)(const ReduceLoops&, const std::byte*, std::byte*,
                                const RunningTotals&);

}  // namespace
}  // namespace partita
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/reduce.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

template <Reduction R, typename T>
struct Reducer {
  using Total = std::conditional_t<
      std::is_floating_point_v<T> && (R == Reduction::kSum || R == Reduction::kProduct), double, T>;

  static T Finish(Total total, const ReduceLoops& loops) {
    if constexpr (std::is_floating_point_v<T>) return static_cast<T>(total / loops.divisor);
    return static_cast<T>(total);
  }

  HWY_NOINLINE static void CombineRow(const T* x, int64_t step, int64_t count, Total* totals) {
    if (step == 1) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) totals[i] = Combine<R, Total>(totals[i], x[i]);
    } else {
      for (int64_t i = 0; i < count; ++i) totals[i] = Combine<R, Total>(totals[i], x[i * step]);
    }
  }

  // Combines the upper half of the first 2 * Half ways into the lower, and so on down to one.
  template <int64_t Half>
  HWY_INLINE static Total Fold(std::span<Total> ways) {
#pragma omp simd
    for (int64_t w = 0; w < Half; ++w) ways[w] = Combine<R, Total>(ways[w], ways[w + Half]);
    if constexpr (Half > 1) return Fold<Half / 2>(ways);
    return ways[0];
  }

  HWY_NOINLINE static Total ReduceRow(const T* x, int64_t count) {
    constexpr int64_t kWays = 16;
    const int64_t whole = count / kWays * kWays;
    Total total = Neutral<R, Total>();
    for (int64_t i = whole; i < count; ++i) total = Combine<R, Total>(total, x[i]);
    if (whole == 0) return total;
    std::array<Total, kWays> ways;  // NOLINT(*-member-init): the first elements fill it.
#pragma omp simd
    for (int64_t w = 0; w < kWays; ++w) ways[w] = x[w];
    for (int64_t i = kWays; i < whole; i += kWays) {
#pragma omp simd
      for (int64_t w = 0; w < kWays; ++w) ways[w] = Combine<R, Total>(ways[w], x[i + w]);
    }
    return Combine<R, Total>(total, Fold<kWays / 2>(ways));
  }

  // Where the reduced elements are consecutive: one output at a time.
  static void AlongRows(const ReduceLoops& loops, const std::byte* input, std::byte* output,
                        const RunningTotals& running) {
    const T* x = reinterpret_cast<const T*>(input);
    auto* totals = reinterpret_cast<Total*>(running.totals);
    loops.kept.ForEachElement([&](const RowWalk::Offsets& at) {
      Total total = running.first ? Neutral<R, Total>() : totals[at[1]];
      const auto add = [&](const RowWalk::Offsets& row) {
        total = Combine<R, Total>(total, ReduceRow(x + at[0] + row[0], loops.reduced.length()));
      };
      if (loops.reduced.loops().empty()) {
        add({});  // Setting up a walk would take longer than a short row does.
      } else {
        loops.reduced.ForEach(add);
      }
      if (running.last) {
        reinterpret_cast<T*>(output)[at[1]] = Finish(total, loops);
      } else {
        totals[at[1]] = total;
      }
    });
  }

  // Otherwise: a block of outputs at a time, to which one row after another is added.
  static void AcrossRows(const ReduceLoops& loops, const std::byte* input, std::byte* output,
                         const RunningTotals& running) {
    constexpr int64_t kBlock = 2048;
    // NOLINTNEXTLINE(*-member-init): filled for each block.
    alignas(kAlignment) std::array<Total, kBlock> block;
    const int64_t step = loops.kept.step(0);
    loops.kept.ForEach([&](const RowWalk::Offsets& at) {
      for (int64_t start = 0; start < loops.kept.length(); start += kBlock) {
        const int64_t count = std::min(kBlock, loops.kept.length() - start);
        const T* x = reinterpret_cast<const T*>(input) + at[0] + (start * step);
        Total* totals = running.totals == nullptr
                            ? block.data()
                            : reinterpret_cast<Total*>(running.totals) + at[1] + start;
        if (running.first) std::fill_n(totals, count, Neutral<R, Total>());
        loops.reduced.ForEachElement(
            [&](const RowWalk::Offsets& row) { CombineRow(x + row[0], step, count, totals); });
        if (!running.last) continue;
        T* y = reinterpret_cast<T*>(output) + at[1] + start;
        for (int64_t i = 0; i < count; ++i) y[i] = Finish(totals[i], loops);
      }
    });
  }
};

ReduceFunction FindReduce(Reduction reduction, DType dtype, bool along_rows) {
  return VisitReduction(reduction, [&]<Reduction R>(ReductionTag<R>) {
    return VisitDType(dtype, [&]<typename T>(std::type_identity<T>) -> ReduceFunction {
      if constexpr (kIsHalf<T>) {
        return nullptr;
      } else if constexpr ((R == Reduction::kSum || R == Reduction::kProduct) &&
                           std::is_integral_v<T> && std::is_signed_v<T>) {
        // A wrapping sum or product has the same bits whatever the sign.
        using Unsigned = Reducer<R, std::make_unsigned_t<T>>;
        return along_rows ? Unsigned::AlongRows : Unsigned::AcrossRows;
      } else {
        return along_rows ? Reducer<R, T>::AlongRows : Reducer<R, T>::AcrossRows;
      }
    });
  });
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {
namespace {

HWY_EXPORT(FindReduce);

template <Reduction R, bool Mean = false>
Kernel MakeReduce(const KernelSpec& spec) {
  const Operand& input = spec.inputs[0];
  Shape kept = input.box.shape;
  Shape reduced(kept.size(), 1);
  double count = 1;
  for (const int64_t axis : IntsAttribute(spec.attributes, "axes")) {
    std::swap(kept[axis], reduced[axis]);
    count *= static_cast<double>(input.whole.shape[axis]);
  }
  const ReduceLoops loops = {RowWalk(kept, {input.strides, DenseWindow(kept).strides}),
                             RowWalk(reduced, {input.strides}), Mean ? count : 1};
  const bool along_rows = loops.reduced.step(0) == 1 && loops.reduced.length() > 1;
  const ReduceFunction reduce = HWY_DYNAMIC_DISPATCH(FindReduce)(R, input.whole.dtype, along_rows);
  return [=](Pointers data, const KernelContext& context) {
    reduce(loops, data[0], data[1], context.running);
  };
}

}  // namespace

KernelTable ReduceKernels() {
  return {{"ReduceSum", MakeReduce<Reduction::kSum>},
          {"ReduceMean", MakeReduce<Reduction::kSum, /*Mean=*/true>},
          {"ReduceMax", MakeReduce<Reduction::kMax>},
          {"ReduceMin", MakeReduce<Reduction::kMin>},
          {"ReduceProd", MakeReduce<Reduction::kProduct>}};
}

}  // namespace partita
#endif
