// The first place of a line's largest or least element, in one pass. NaN is the most extreme.
#include <algorithm>
#include <array>

#include "engine/kernels/sort.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/extreme.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

template <typename T, bool Largest>
class Finder {
 public:
  Finder(const Operand& input, int64_t axis)
      : starts_(Lines::Without(input.box.shape, axis),
                {input.strides, DenseWindow(Lines::Without(input.box.shape, axis)).strides}),
        count_(input.box.shape[axis]),
        step_(input.strides[axis]),
        first_(input.box.offset[axis]) {}

  void operator()(const std::byte* input, int64_t* places, uint64_t* merits) const {
    const T* x = reinterpret_cast<const T*>(input);
    starts_.ForEach([&](const RowWalk::Offsets& at) { OfNeighbours(x + at[0], places + at[1]); });
    if (merits == nullptr) return;
    starts_.ForEachElement([&](const RowWalk::Offsets& at) {
      const auto best =
          static_cast<T>(x[at[0] + ((places[at[1]] - first_) * step_)] + 0);  // Not -0.
      merits[at[1]] =
          Largest || IsNan(best) ? uint64_t{KeyOf(best)} : static_cast<BitsOf<T>>(~KeyOf(best));
    });
  }

 private:
  HWY_INLINE static bool IsNan(T x) { return std::is_floating_point_v<T> && std::isnan(x); }
  HWY_INLINE static bool Beats(T x, T best) {
    return !IsNan(best) && !(Largest ? x <= best : x >= best);
  }

  // Whether any of `Count` elements is more extreme than a number. Few blocks of a long line have
  // one.
  template <int64_t Count>
  HWY_INLINE static bool AnyBeats(const T* x, T best) {
    std::conditional_t<sizeof(T) == 8, int64_t, int32_t> beaten = 0;
    for (int64_t i = 0; i < Count; ++i) beaten |= (Largest ? x[i] <= best : x[i] >= best) ? 0 : -1;
    return beaten != 0;
  }

  HWY_NOINLINE static int64_t AlongLine(const T* x, int64_t count) {
    constexpr int64_t kBlock = 64;
    T best = x[0];
    int64_t place = 0;
    for (int64_t start = 0; start < count && !IsNan(best); start += kBlock) {
      const int64_t end = std::min(start + kBlock, count);
      if (end - start == kBlock && !AnyBeats<kBlock>(x + start, best)) continue;
      for (int64_t i = start; i < end; ++i) {
        if (IsNan(x[i])) return i;
        const T next = Largest ? std::max(best, x[i]) : std::min(best, x[i]);
        place += (i - place) & -static_cast<int64_t>(Largest ? x[i] > best : x[i] < best);
        best = next;
      }
    }
    return place;
  }

  // The lines of one row of `starts_`. Unless each is consecutive, they advance side by side.
  HWY_NOINLINE void OfNeighbours(const T* x, int64_t* places) const {
    constexpr int64_t kSideBySide = 1024;
    const int64_t apart = starts_.step(0);
    if (step_ == 1) {
      for (int64_t l = 0; l < starts_.length(); ++l)
        places[l] = first_ + AlongLine(x + (l * apart), count_);
      return;
    }
    std::array<T, kSideBySide> best;  // NOLINT(*-member-init)
    for (int64_t start = 0; start < starts_.length(); start += kSideBySide) {
      const int64_t lines = std::min(kSideBySide, starts_.length() - start);
      int64_t* __restrict found = places + start;
      for (int64_t l = 0; l < lines; ++l) best[l] = x[(start + l) * apart];
      std::fill_n(found, lines, first_);
      for (int64_t i = 1; i < count_; ++i) {
        const T* row = x + (start * apart) + (i * step_);
        const int64_t place = first_ + i;
        for (int64_t l = 0; l < lines; ++l) {
          const bool beats = Beats(row[l * apart], best[l]);
          found[l] = beats ? place : found[l];
          best[l] = beats ? row[l * apart] : best[l];
        }
      }
    }
  }

  RowWalk starts_;
  int64_t count_;
  int64_t step_;
  int64_t first_;
};

ExtremeFinder FinderFor(const KernelSpec& spec) {
  const Operand& input = spec.inputs[0];
  const int64_t axis = IntAttribute(spec.attributes, "axis");
  const bool largest = IntAttribute(spec.attributes, "largest", 1) != 0;
  return VisitDType(input.whole.dtype, [&]<typename T>(std::type_identity<T>) -> ExtremeFinder {
    using Element = std::conditional_t<kIsHalf<T> || std::is_same_v<T, bool>, uint8_t, T>;
    if (kIsHalf<T>) throw std::logic_error("16-bit floats are computed in float32");
    if (largest) return Finder<Element, true>(input, axis);
    return Finder<Element, false>(input, axis);
  });
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(FinderFor);

ExtremeFinder MakeExtremeFinder(const KernelSpec& spec) {
  return HWY_DYNAMIC_DISPATCH(FinderFor)(spec);
}

}  // namespace partita
#endif
