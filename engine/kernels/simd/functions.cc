// The table of mathematical functions. Those that networks use most are written here for float32,
// and the others come from the C library.
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "engine/kernels/simd/pointwise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/functions.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/library_math-inl.h"
#include "engine/kernels/simd/row_loops-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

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

// The angle is found between 0 and 45 degrees, and then mirrored into its own octant. Zeros and
// infinities give what the C library gives.
HWY_INLINE Vector VectorAtan2(Vector y, Vector x) {
  constexpr float kPi = std::numbers::pi_v<float>;
  const Vector larger = hn::Max(hn::Abs(y), hn::Abs(x));
  const Vector smaller = hn::Min(hn::Abs(y), hn::Abs(x));
  Vector ratio = hn::IfThenElse(hn::Eq(smaller, larger), Splat(1), hn::Div(smaller, larger));
  ratio = hn::IfThenZeroElse(hn::Eq(larger, Splat(0)), ratio);
  Vector angle = hn::Atan(Floats(), ratio);
  angle = hn::IfThenElse(hn::Gt(hn::Abs(y), hn::Abs(x)), hn::Sub(Splat(kPi / 2), angle), angle);
  const auto leftwards = hn::Lt(hn::CopySign(Splat(1), x), Splat(0));  // Also for -0.
  angle = hn::CopySign(hn::IfThenElse(leftwards, hn::Sub(Splat(kPi), angle), angle), y);
  return hn::IfThenElse(hn::Or(hn::IsNaN(y), hn::IsNaN(x)), hn::Add(y, x), angle);
}

template <typename T>
bool IsFinite(T x) {
  return std::isfinite(x);
}

using Wide = VectorOf<double>;

HWY_INLINE Wide WideSigmoid(Wide x) {
  return hn::Div(Splat<double>(1), hn::Add(Splat<double>(1), library::exp(hn::Neg(x))));
}

// Squares, as in a spelled-out variance, are by far the most common power, and then cubes and
// roots.
template <typename V>
HWY_INLINE V VectorPow(V base, V exponent) {
  using T = hn::TFromV<V>;
  const hn::ScalableTag<T> tag;
  const auto cubes = hn::Eq(exponent, Splat<T>(3));
  auto simple = hn::Or(hn::Eq(exponent, Splat<T>(2)), cubes);
  const V square = hn::Mul(base, base);
  V result = hn::IfThenElse(cubes, hn::Mul(square, base), square);
  if (hn::AllTrue(tag, simple)) return result;
  const auto roots = hn::And(hn::Eq(exponent, Splat<T>(0.5)), hn::Ge(base, Splat<T>(0)));
  if (!hn::AllFalse(tag, roots)) {
    result = hn::IfThenElse(roots, hn::Sqrt(hn::Abs(base)), result);
    simple = hn::Or(simple, roots);
    if (hn::AllTrue(tag, simple)) return result;
  }
  return hn::IfThenElse(simple, result, library::pow(base, exponent));
}

// A negative power is that of 1 / base, rounded towards zero.
template <typename T>
T IntegerPow(T base, T exponent) {
  using Unsigned = std::make_unsigned_t<std::common_type_t<T, int>>;
  const bool negative = exponent < T{1} && exponent != 0;
  if (negative && base != 1 && base != static_cast<T>(-1)) return 0;
  Unsigned result = 1;
  const auto bits = static_cast<std::make_unsigned_t<T>>(base);
  for (Unsigned factor = bits; exponent != 0; exponent /= 2, factor *= factor) {
    if (exponent % 2 != 0) result *= factor;
  }
  return static_cast<T>(result);
}

template <typename T, VectorOf<T> (*Function)(VectorOf<T>)>
void UnaryInVectors(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const auto* x = reinterpret_cast<const T*>(inputs[0]);
  auto* y = reinterpret_cast<T*>(output);
  int64_t i = 0;
  for (; i + kLanesOf<T> <= count; i += kLanesOf<T>) Store(Function(Load(x + i)), y + i);
  if (i < count) StoreTail(Function(LoadTail(x + i, count - i, 1)), y + i, count - i);
}

template <typename T, VectorOf<T> (*Function)(VectorOf<T>, VectorOf<T>)>
void BinaryInVectors(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const auto* a = reinterpret_cast<const T*>(inputs[0]);
  const auto* b = reinterpret_cast<const T*>(inputs[1]);
  auto* y = reinterpret_cast<T*>(output);
  int64_t i = 0;
  for (; i + kLanesOf<T> <= count; i += kLanesOf<T>)
    Store(Function(Load(a + i), Load(b + i)), y + i);
  const int64_t rest = count - i;
  if (rest > 0)
    StoreTail(Function(LoadTail(a + i, rest, 1), LoadTail(b + i, rest, 2)), y + i, rest);
}

template <Vector (*Single)(Vector), Wide (*Double)(Wide)>
Pointwise InVectors(std::string_view name) {
  return {name,
          {{DType::kFloat32, UnaryInVectors<float, Single>},
           {DType::kFloat64, UnaryInVectors<double, Double>}},
          true};
}

template <Vector (*Single)(Vector, Vector), Wide (*Double)(Wide, Wide)>
Pointwise InVectors(std::string_view name, RowsByDType others = {}) {
  others[DType::kFloat32] = BinaryInVectors<float, Single>;
  others[DType::kFloat64] = BinaryInVectors<double, Double>;
  return {name, others, true};
}

std::span<const Pointwise> Functions() {
  static const std::vector<Pointwise> kTable = {
      InVectors<VectorExp, library::exp>("Exp"),
      InVectors<VectorErf, library::erf>("Erf"),
      InVectors<VectorErfc, library::erfc>("Erfc"),
      InVectors<VectorTanh, library::tanh>("Tanh"),
      InVectors<VectorSigmoid, WideSigmoid>("Sigmoid"),
      InVectors<VectorAtan2, library::atan2>("Atan2"),
      InVectors<VectorPow, VectorPow>(
          "Pow", For<kIntegers>([]<typename T>() { return Binary<T, IntegerPow<T>>; })),
      {"IsFinite", For<kAnyType>([]<typename T>() { return Unary<T, IsFinite<T>>; })},
      InVectors<library::log, library::log>("Log"),
      InVectors<library::hypot, library::hypot>("Hypot"),
      InVectors<library::log2, library::log2>("Log2"),
      InVectors<library::log10, library::log10>("Log10"),
      InVectors<library::log1p, library::log1p>("Log1p"),
      InVectors<library::expm1, library::expm1>("Expm1"),
      InVectors<library::sin, library::sin>("Sin"),
      InVectors<library::cos, library::cos>("Cos"),
      InVectors<library::tan, library::tan>("Tan"),
      InVectors<library::asin, library::asin>("Asin"),
      InVectors<library::acos, library::acos>("Acos"),
      InVectors<library::atan, library::atan>("Atan"),
      InVectors<library::sinh, library::sinh>("Sinh"),
      InVectors<library::cosh, library::cosh>("Cosh"),
      InVectors<library::asinh, library::asinh>("Asinh"),
      InVectors<library::acosh, library::acosh>("Acosh"),
      InVectors<library::atanh, library::atanh>("Atanh"),
  };
  return kTable;
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(Functions);

std::span<const Pointwise> FunctionTable() { return HWY_DYNAMIC_DISPATCH(Functions)(); }

}  // namespace partita
#endif
