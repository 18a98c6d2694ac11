#include "tensor/reduction.h"

#include <algorithm>

#include <array>

#include "tensor/row_walk.h"

namespace partita {
namespace {

template <Reduction R, typename T>
void AccumulateRowOf(const std::byte* more, int64_t more_step, std::byte* total, int64_t total_step,
                     int64_t count) {
  const T* from = reinterpret_cast<const T*>(more);
  T* to = reinterpret_cast<T*>(total);
  if (more_step == 1 && total_step == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = Combine<R>(to[i], from[i]);
    return;
  }
  for (int64_t i = 0; i < count; ++i, from += more_step, to += total_step) {
    *to = Combine<R>(*to, *from);
  }
}

}  // namespace

std::string_view Name(Reduction reduction) {
  constexpr std::array kNames = {"sum", "max", "min", "product"};
  return kNames.at(static_cast<size_t>(reduction));
}

AccumulateRow AccumulateRowFor(Reduction reduction, DType dtype) {
  return VisitReduction(reduction, [&]<Reduction R>(ReductionTag<R>) {
    return VisitAnyDType(dtype, [&]<typename T>(std::type_identity<T>) -> AccumulateRow {
      if constexpr (kIsComplex<T> && (R == Reduction::kMax || R == Reduction::kMin)) {
        ThrowNotReal(dtype);
      } else {
        return AccumulateRowOf<R, T>;
      }
    });
  });
}

void Accumulate(Reduction reduction, const View& more, const View& total) {
  const AccumulateRow row = AccumulateRowFor(reduction, more.dtype);
  const int64_t size = SizeOf(more.dtype);
  const RowWalk walk(more.window.shape, {more.window.strides, total.window.strides});
  walk.ForEach([&](const RowWalk::Offsets& at) {
    row(more.data() + (at[0] * size), walk.step(0), total.data() + (at[1] * size), walk.step(1),
        walk.length());
  });
}

void FillNeutral(Reduction reduction, DType dtype, std::byte* data, int64_t count) {
  VisitAnyDType(dtype, [&]<typename T>(std::type_identity<T>) {
    std::fill_n(
        reinterpret_cast<T*>(data), count,
        VisitReduction(reduction, []<Reduction R>(ReductionTag<R>) { return Neutral<R, T>(); }));
  });
}

}  // namespace partita
