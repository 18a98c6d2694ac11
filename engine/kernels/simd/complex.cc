// The table of functions of complex numbers. The compiler vectorises the arithmetic. The others
// come from the C library, with its branch cuts and its results for zeros and infinities.
#include <cmath>
#include <complex>
#include <numbers>
#include <vector>

#include "engine/kernels/simd/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/complex.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

constexpr bool kHasFma = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;

template <typename T>
struct Functions {
  using Z = std::complex<T>;

  static Z Make(T real, T imag) { return {real, imag}; }
  static T Real(Z z) { return z.real(); }
  static T Imag(Z z) { return z.imag(); }
  static T Abs(Z z) { return std::abs(z); }
  static Z Conj(Z z) { return {z.real(), -z.imag()}; }
  static Z Neg(Z z) { return {-z.real(), -z.imag()}; }
  static Z Add(Z a, Z b) { return {a.real() + b.real(), a.imag() + b.imag()}; }
  static Z Sub(Z a, Z b) { return {a.real() - b.real(), a.imag() - b.imag()}; }
  static bool Equal(Z a, Z b) { return a == b; }
  static bool IsFinite(Z z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

  // The compiler must not choose which products to round, or the bits would depend on the cut.
  static T MulAdd(T a, T b, T c) { return kHasFma ? std::fma(a, b, c) : (a * b) + c; }
  static Z Mul(Z a, Z b) {
    return {MulAdd(a.real(), b.real(), -(a.imag() * b.imag())),
            MulAdd(a.real(), b.imag(), a.imag() * b.real())};
  }

  // Smith's method, in which no square can overflow.
  static Z Div(Z a, Z b) {
    if (b == Z()) return {a.real() / T{0}, a.imag() / T{0}};
    if (!(std::abs(b.real()) >= std::abs(b.imag()))) {
      a = {a.imag(), -a.real()};
      b = {b.imag(), -b.real()};
    }
    const T ratio = b.imag() / b.real();
    const T size = MulAdd(b.imag(), ratio, b.real());
    return {MulAdd(a.imag(), ratio, a.real()) / size, MulAdd(-a.real(), ratio, a.imag()) / size};
  }

  // Small whole powers are products, which keeps i^2 exact.
  static Z Pow(Z base, Z exponent) {
    constexpr T kMostProducts = 100;
    const T size = std::abs(exponent.real());
    if (exponent == Z()) return 1;
    if (base == Z()) return exponent.real() > 0 ? Z() : Z(NAN, NAN);
    if (exponent.imag() != 0 || size != std::floor(size) || size >= kMostProducts)
      return std::pow(base, exponent);
    Z result = base;
    for (int rest = static_cast<int>(size) - 1; rest > 0; rest /= 2, base = Mul(base, base)) {
      if (rest % 2 == 1) result = Mul(result, base);
    }
    return exponent.real() < 0 ? Div(1, result) : result;
  }

  static Z Expm1(Z z) {
    if (z.imag() == 0) return {std::expm1(z.real()) + 0, z.imag()};
    if (!(std::abs(z) < 1)) return std::exp(z) - T{1};
    const T sine = std::sin(z.imag() / 2);
    return {(std::expm1(z.real()) * std::cos(z.imag())) - (2 * sine * sine), std::exp(z).imag()};
  }

  static Z Log1p(Z z) {
    const Z plain = std::log(z + T{1});
    if (!(std::abs(z) < T{0.5})) return plain;
    return {std::log1p((z.real() * (2 + z.real())) + (z.imag() * z.imag())) / 2, plain.imag()};
  }

  static Z Log2(Z z) { return std::log(z) * std::numbers::log2e_v<T>; }
  static Z Log10(Z z) { return std::log(z) * std::numbers::log10e_v<T>; }
};

template <typename T, auto Function>
void OfOne(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const T* x = reinterpret_cast<const T*>(inputs[0]);
  auto* y = reinterpret_cast<decltype(Function(T()))*>(output);
  for (int64_t i = 0; i < count; ++i) y[i] = Function(x[i]);
}

// Elements are read and written as their parts, which the compiler can put in vectors.
template <typename T, auto Function>
void OfTwo(const std::byte* const* inputs, std::byte* output, int64_t count) {
  using Result = decltype(Function(T(), T()));
  const T* a = reinterpret_cast<const T*>(inputs[0]);
  const T* b = reinterpret_cast<const T*>(inputs[1]);
  for (int64_t i = 0; i < count; ++i) {
    const Result y = Function(a[i], b[i]);
    if constexpr (kIsComplex<Result>) {
      auto* parts = reinterpret_cast<Result::value_type*>(output);
      parts[2 * i] = y.real();
      parts[(2 * i) + 1] = y.imag();
    } else {
      reinterpret_cast<Result*>(output)[i] = y;
    }
  }
}

using Single = std::complex<float>;
using Double = std::complex<double>;
using S = Functions<float>;
using D = Functions<double>;

template <auto OfSingle, auto OfDouble>
Pointwise One(std::string_view name) {
  return {name,
          {{DType::kComplex64, OfOne<Single, OfSingle>},
           {DType::kComplex128, OfOne<Double, OfDouble>}}};
}

template <auto OfSingle, auto OfDouble>
Pointwise Two(std::string_view name) {
  return {name,
          {{DType::kComplex64, OfTwo<Single, OfSingle>},
           {DType::kComplex128, OfTwo<Double, OfDouble>}}};
}

template <Single (*OfSingle)(const Single&), Double (*OfDouble)(const Double&)>
Pointwise Library(std::string_view name) {
  return One<OfSingle, OfDouble>(name);
}

std::span<const Pointwise> OfComplex() {
  static const std::vector<Pointwise> kTable = {
      {"Complex",
       {{DType::kFloat32, OfTwo<float, S::Make>}, {DType::kFloat64, OfTwo<double, D::Make>}}},
      One<S::Real, D::Real>("Real"),
      One<S::Imag, D::Imag>("Imag"),
      One<S::Abs, D::Abs>("Abs"),
      One<S::Conj, D::Conj>("Conj"),
      One<S::Neg, D::Neg>("Neg"),
      One<S::IsFinite, D::IsFinite>("IsFinite"),
      One<S::Expm1, D::Expm1>("Expm1"),
      One<S::Log1p, D::Log1p>("Log1p"),
      One<S::Log2, D::Log2>("Log2"),
      One<S::Log10, D::Log10>("Log10"),
      Two<S::Add, D::Add>("Add"),
      Two<S::Sub, D::Sub>("Sub"),
      Two<S::Mul, D::Mul>("Mul"),
      Two<S::Div, D::Div>("Div"),
      Two<S::Pow, D::Pow>("Pow"),
      Two<S::Equal, D::Equal>("Equal"),
      Library<std::sqrt, std::sqrt>("Sqrt"),
      Library<std::exp, std::exp>("Exp"),
      Library<std::log, std::log>("Log"),
      Library<std::sin, std::sin>("Sin"),
      Library<std::cos, std::cos>("Cos"),
      Library<std::tan, std::tan>("Tan"),
      Library<std::asin, std::asin>("Asin"),
      Library<std::acos, std::acos>("Acos"),
      Library<std::atan, std::atan>("Atan"),
      Library<std::sinh, std::sinh>("Sinh"),
      Library<std::cosh, std::cosh>("Cosh"),
      Library<std::tanh, std::tanh>("Tanh"),
      Library<std::asinh, std::asinh>("Asinh"),
      Library<std::acosh, std::acosh>("Acosh"),
      Library<std::atanh, std::atanh>("Atanh"),
  };
  return kTable;
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(OfComplex);

std::span<const Pointwise> ComplexTable() { return HWY_DYNAMIC_DISPATCH(OfComplex)(); }

}  // namespace partita
#endif
