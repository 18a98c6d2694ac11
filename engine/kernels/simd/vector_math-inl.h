// What all vector code shares. Highway includes this once for each instruction set, which is why
// the guard toggles. Names without a type are for float32.
#if defined(PARTITA_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PARTITA_VECTOR_MATH_INL_H_
#undef PARTITA_VECTOR_MATH_INL_H_
#else
#define PARTITA_VECTOR_MATH_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

// Highway's scalar target claims to be safe, but its masked load reads whatever the mask is.
#define PARTITA_MASKS_MIGHT_FAULT (HWY_MEM_OPS_MIGHT_FAULT || HWY_TARGET == HWY_SCALAR)

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
template <typename T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;
template <typename T>
inline constexpr auto kLanesOf = static_cast<int64_t>(hn::MaxLanes(hn::ScalableTag<T>()));

using Floats = hn::ScalableTag<float>;
using Doubles = hn::ScalableTag<double>;
using Vector = VectorOf<float>;
inline constexpr int64_t kLanes = kLanesOf<float>;

template <typename T = float>
HWY_INLINE VectorOf<T> Splat(std::type_identity_t<T> value) {
  return hn::Set(hn::ScalableTag<T>(), value);
}
HWY_INLINE Vector Load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE VectorOf<double> Load(const double* from) { return hn::LoadU(Doubles(), from); }
HWY_INLINE void Store(Vector v, float* to) { hn::StoreU(v, Floats(), to); }
HWY_INLINE void Store(VectorOf<double> v, double* to) { hn::StoreU(v, Doubles(), to); }

// The end of a row goes through the same instructions as the rest, so an element's result does not
// depend on where a cut falls.
template <typename T>
HWY_INLINE VectorOf<T> LoadTail(const T* from, int64_t count, std::type_identity_t<T> padding) {
#if PARTITA_MASKS_MIGHT_FAULT
  std::array<T, kLanesOf<T>> lanes{};
  lanes.fill(padding);
  std::copy_n(from, count, lanes.data());
  return Load(lanes.data());
#else
  const hn::ScalableTag<T> tag;
  const auto mask = hn::FirstN(tag, count);
  return hn::IfThenElse(mask, hn::MaskedLoad(mask, tag, from), Splat<T>(padding));
#endif
}

template <typename T>
HWY_INLINE void StoreTail(VectorOf<T> v, T* to, int64_t count) {
#if PARTITA_MASKS_MIGHT_FAULT
  std::array<T, kLanesOf<T>> lanes{};
  Store(v, lanes.data());
  std::copy_n(lanes.data(), count, to);
#else
  const hn::ScalableTag<T> tag;
  hn::BlendedStore(v, hn::FirstN(tag, count), tag, to);
#endif
}

// Highway's Exp is valid up to 104, where it has already overflowed, and turns NaN into 0.
HWY_INLINE Vector VectorExp(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Floats(), hn::Min(x, Splat(100))));
}

}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
