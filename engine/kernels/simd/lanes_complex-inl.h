// A vector as a number, and complex numbers of those. A template that is written for one number
// then computes on a vector of them. Highway includes this once for each instruction set, which is
// why the guard toggles.
#if defined(PARTITA_LANES_COMPLEX_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PARTITA_LANES_COMPLEX_INL_H_
#undef PARTITA_LANES_COMPLEX_INL_H_
#else
#define PARTITA_LANES_COMPLEX_INL_H_
#endif

#include <cmath>
#include <complex>

#include "engine/kernels/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
// NOLINTBEGIN(readability-identifier-naming, *-explicit-constructor): they stand in for C++'s own.
namespace partita::HWY_NAMESPACE {

struct alignas(sizeof(VectorOf<double>)) Lanes {
  VectorOf<double> v;

  Lanes() = default;
  HWY_INLINE Lanes(double each) : v(Splat<double>(each)) {}
  HWY_INLINE explicit Lanes(VectorOf<double> all) : v(all) {}
};

HWY_INLINE Lanes operator+(Lanes a, Lanes b) { return Lanes(hn::Add(a.v, b.v)); }
HWY_INLINE Lanes operator-(Lanes a, Lanes b) { return Lanes(hn::Sub(a.v, b.v)); }
HWY_INLINE Lanes operator*(Lanes a, Lanes b) { return Lanes(hn::Mul(a.v, b.v)); }
HWY_INLINE Lanes operator/(Lanes a, Lanes b) { return Lanes(hn::Div(a.v, b.v)); }
HWY_INLINE Lanes operator-(Lanes a) { return Lanes(hn::Neg(a.v)); }

}  // namespace partita::HWY_NAMESPACE

// The standard library's own template would be compiled without this instruction set.
template <>
class std::complex<partita::HWY_NAMESPACE::Lanes> {
  using Lanes = partita::HWY_NAMESPACE::Lanes;

 public:
  complex() = default;
  HWY_INLINE complex(Lanes real) : real_(real), imag_(0) {}
  HWY_INLINE complex(Lanes real, Lanes imag) : real_(real), imag_(imag) {}

  HWY_INLINE Lanes real() const { return real_; }
  HWY_INLINE Lanes imag() const { return imag_; }
  HWY_INLINE void operator+=(const complex& z) { *this = {real_ + z.real_, imag_ + z.imag_}; }
  HWY_INLINE void operator*=(Lanes factor) { *this = {real_ * factor, imag_ * factor}; }

 private:
  Lanes real_;
  Lanes imag_;
};

namespace partita::HWY_NAMESPACE {

using Pairs = std::complex<Lanes>;

HWY_INLINE Pairs operator+(const Pairs& a, const Pairs& b) {
  return {a.real() + b.real(), a.imag() + b.imag()};
}
HWY_INLINE Pairs operator-(const Pairs& a, const Pairs& b) {
  return {a.real() - b.real(), a.imag() - b.imag()};
}
HWY_INLINE Pairs operator*(const Pairs& a, const Lanes& b) { return {a.real() * b, a.imag() * b}; }
HWY_INLINE Pairs operator*(const Pairs& a, const Pairs& b) {
  return {(a.real() * b.real()) - (a.imag() * b.imag()),
          (a.real() * b.imag()) + (a.imag() * b.real())};
}
HWY_INLINE Pairs conj(const Pairs& z) { return {z.real(), -z.imag()}; }

// These two are for constants, which are the same in all lanes.
HWY_INLINE Lanes acos(Lanes x) { return std::acos(hn::GetLane(x.v)); }
HWY_INLINE Pairs exp(const Pairs& z) {
  const auto one = std::exp(std::complex(hn::GetLane(z.real().v), hn::GetLane(z.imag().v)));
  return {one.real(), one.imag()};
}

}  // namespace partita::HWY_NAMESPACE
// NOLINTEND(readability-identifier-naming, *-explicit-constructor)
HWY_AFTER_NAMESPACE();

#endif
