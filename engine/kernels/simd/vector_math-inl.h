// What all float32 vector code shares. Highway includes this once for each instruction set, which
// is why the guard toggles.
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

// Highway's scalar target claims to be safe, but its masked load reads whatever the mask is.
#define PARTITA_MASKS_MIGHT_FAULT (HWY_MEM_OPS_MIGHT_FAULT || HWY_TARGET == HWY_SCALAR)

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
inline constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(Floats()));

HWY_INLINE Vector Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vector Load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Store(Vector v, float* to) { hn::StoreU(v, Floats(), to); }

// The end of a row goes through the same instructions as the rest, so an element's result does not
// depend on where a cut falls.
HWY_INLINE Vector LoadTail(const float* from, int64_t count, float padding) {
#if PARTITA_MASKS_MIGHT_FAULT
  std::array<float, kLanes> lanes{};
  lanes.fill(padding);
  std::copy_n(from, count, lanes.data());
  return Load(lanes.data());
#else
  const auto mask = hn::FirstN(Floats(), count);
  return hn::IfThenElse(mask, hn::MaskedLoad(mask, Floats(), from), Splat(padding));
#endif
}

HWY_INLINE void StoreTail(Vector v, float* to, int64_t count) {
#if PARTITA_MASKS_MIGHT_FAULT
  std::array<float, kLanes> lanes{};
  Store(v, lanes.data());
  std::copy_n(lanes.data(), count, to);
#else
  hn::BlendedStore(v, hn::FirstN(Floats(), count), Floats(), to);
#endif
}

// Highway's Exp is valid up to 104, where it has already overflowed, and turns NaN into 0.
HWY_INLINE Vector VectorExp(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(Floats(), hn::Min(x, Splat(100))));
}

}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
