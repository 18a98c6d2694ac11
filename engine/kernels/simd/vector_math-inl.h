// float32 functions on Highway vectors. Highway includes this once for each instruction set, which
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

HWY_INLINE Vector VectorTanh(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(Floats(), x));
}

HWY_INLINE Vector VectorSigmoid(Vector x) {
  return hn::Div(Splat(1), hn::Add(Splat(1), VectorExp(hn::Neg(x))));
}

template <size_t N>
HWY_INLINE Vector Polynomial(Vector x, const std::array<float, N>& highest_first) {
  Vector sum = Splat(highest_first[0]);
  for (size_t i = 1; i < N; ++i) sum = hn::MulAdd(sum, x, Splat(highest_first[i]));
  return sum;
}

// x P(x^2) / Q(x^2), a minimax fit of the relative error on [0, 4]; beyond that erf rounds to 1.
// With float32's own rounding, the relative error is below 5e-7.
HWY_INLINE Vector VectorErf(Vector x) {
  constexpr std::array kP = {1.9867814e-06F, 0.000284567213F, 0.00388338231F,
                             0.0531018637F,  0.193545893F,    1.12837911F};
  constexpr std::array kQ = {3.74202355e-05F, 0.00118558132F, 0.015207326F,
                             0.115350351F,    0.504858136F,   1.0F};
  const Vector size = hn::Abs(x);
  const Vector square = hn::Mul(x, x);
  const Vector fit = hn::Div(hn::Mul(size, Polynomial(square, kP)), Polynomial(square, kQ));
  const auto saturated = hn::Or(hn::Ge(size, Splat(4)), hn::Gt(fit, Splat(1)));
  return hn::CopySignToAbs(hn::IfThenElse(saturated, Splat(1), fit), x);
}

// exp(-x^2) t P(t - 1/2) with t = 2 / (2 + x), a minimax fit of the relative error (5e-8) on [0,
// 10]; beyond that erfc underflows.
HWY_INLINE Vector VectorErfc(Vector x) {
  constexpr std::array kP = {-0.059095718F, 0.0483235233F, 0.0953285769F,
                             -0.10300041F,  -0.171868071F, 0.145740896F,
                             0.558939219F,  0.687160969F,  0.510791361F};
  const Vector t = hn::Div(Splat(2), hn::Add(Splat(2), hn::Abs(x)));
  const Vector fit = hn::Mul(t, Polynomial(hn::Sub(t, Splat(0.5)), kP));
  const Vector tail = hn::Mul(VectorExp(hn::Neg(hn::Mul(x, x))), fit);
  return hn::IfThenElse(hn::Lt(x, Splat(0)), hn::Sub(Splat(2), tail), tail);
}

}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
