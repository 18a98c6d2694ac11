// The ways in which values combine, shared by the kernels that reduce within a shard and the
// collectives that reduce between shards.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string_view>
#include <type_traits>

#include "tensor/view.h"

namespace partita {

enum class Reduction : uint8_t { kSum, kMax, kMin, kProduct };

std::string_view Name(Reduction reduction);

// The value that changes nothing: what an empty shard contributes.
template <Reduction R, typename T>
T Neutral() {
  using Limits = std::numeric_limits<std::conditional_t<kIsHalf<T>, float, T>>;
  if constexpr (R == Reduction::kSum) return T{0};
  if constexpr (R == Reduction::kProduct) return T{1};
  if constexpr (Limits::has_infinity) {
    return static_cast<T>(R == Reduction::kMax ? -Limits::infinity() : Limits::infinity());
  }
  return static_cast<T>(R == Reduction::kMax ? Limits::lowest() : Limits::max());
}

// A NaN on either side gives NaN, so that the result does not depend on where the cuts fall.
template <Reduction R, typename T>
inline T Combine(T a, T b) {
  if constexpr (R == Reduction::kSum) {
    return static_cast<T>(a + b);
  } else if constexpr (R == Reduction::kProduct && std::is_same_v<T, bool>) {
    return a && b;
  } else if constexpr (R == Reduction::kProduct) {
    return static_cast<T>(a * b);
  } else {
    const T best = (R == Reduction::kMax ? b > a : b < a) ? b : a;
    if constexpr (kIsFloat<T>) return std::isnan(+b) ? b : best;
    return best;
  }
}

template <Reduction R>
using ReductionTag = std::integral_constant<Reduction, R>;

template <typename Visit>
decltype(auto) VisitReduction(Reduction reduction, Visit visit) {
  switch (reduction) {
    case Reduction::kSum:
      return visit(ReductionTag<Reduction::kSum>());
    case Reduction::kMax:
      return visit(ReductionTag<Reduction::kMax>());
    case Reduction::kMin:
      return visit(ReductionTag<Reduction::kMin>());
    case Reduction::kProduct:
      return visit(ReductionTag<Reduction::kProduct>());
  }
  throw std::logic_error("not a reduction");
}

// Combines `count` elements of `more` into those of `total`. Steps count elements.
using AccumulateRow = void (*)(const std::byte* more, int64_t more_step, std::byte* total,
                               int64_t total_step, int64_t count);
AccumulateRow AccumulateRowFor(Reduction reduction, DType dtype);

// Combines each element of `more` into `total`, which has the same shape and dtype.
void Accumulate(Reduction reduction, const View& more, const View& total);

void FillNeutral(Reduction reduction, DType dtype, std::byte* data, int64_t count);

}  // namespace partita
