// Highway compiles this file once for each instruction set. Plain loops are left to the compiler
// to vectorise; only the transcendental functions are written in vectors.
#include "engine/kernels/simd/pointwise_rows.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>

#include "tensor/reduction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/pointwise_rows.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

template <typename T>
T Add(T a, T b) {
  return static_cast<T>(a + b);
}

template <typename T>
T Sub(T a, T b) {
  return static_cast<T>(a - b);
}

template <typename T>
T Mul(T a, T b) {
  return static_cast<T>(a * b);
}

// Integers round towards zero. The two divisions that would trap give what NumPy gives.
template <typename T>
T Div(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (b == 0) return 0;
    if (std::is_signed_v<T> && b == static_cast<T>(-1)) return Sub<T>(0, a);
  }
  return static_cast<T>(a / b);
}

// The remainder with the dividend's sign, as in C.
template <typename T>
T Mod(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return std::fmod(a, b);
  return b == 0 ? T{0} : Sub(a, Mul(Div(a, b), b));
}

// The remainder with the divisor's sign, as in Python and NumPy.
template <typename T>
T FloorMod(T a, T b) {
  const T rest = Mod(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    if (rest == 0) return std::copysign(T{0}, b);
  }
  return rest != 0 && (rest > 0) != (b > 0) ? Add(rest, b) : rest;
}

// The quotient that goes with FloorMod. It is not floor(a / b), which is 10 for 1 and 0.1.
template <typename T>
T FloorDiv(T a, T b) {
  if (b == 0) return Div(a, b);
  if constexpr (std::is_floating_point_v<T>) {
    const T rest = std::fmod(a, b);
    return std::round((a - rest) / b) - (rest != 0 && (rest > 0) != (b > 0) ? 1 : 0);
  } else {
    return Sub<T>(Div(a, b), FloorMod(a, b) != 0 && (a > 0) != (b > 0) ? 1 : 0);
  }
}

template <typename T>
T Neg(T x) {
  return static_cast<T>(-x);
}

template <typename T>
T Abs(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::fabs(x);
  return x > 0 ? x : Neg(x);
}

// A function object of the standard library as a function.
template <typename T, typename Operation, typename Result = T>
Result Applied(T a, T b) {
  return static_cast<Result>(Operation()(a, b));
}

bool Not(bool x) { return !x; }

template <typename T>
T Pow(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    if (exponent == 3) return base * base * base;
    return exponent == 2 ? base * base : std::pow(base, exponent);
  } else {
    T result = 1;
    if (exponent < T{1} && exponent != 0) base = Div<T>(1, base);
    for (; exponent != 0; exponent /= 2, base = Mul(base, base)) {
      if (exponent % 2 != 0) result = Mul(result, base);
    }
    return result;
  }
}

template <typename T>
T Relu(T x) {
  return std::max(x, T{0});  // In this order, NaN stays NaN.
}

template <typename T>
T Sqrt(T x) {
  return std::sqrt(x);
}

template <typename T>
T Sign(T x) {
  if (x > 0) return 1;
  return std::is_signed_v<T> && x < T{1} && x != 0 ? static_cast<T>(-1) : x;  // NaN stays NaN.
}

template <typename T>
T Floor(T x) {
  return std::floor(x);
}

template <typename T>
T Ceil(T x) {
  return std::ceil(x);
}

template <typename T>
T Round(T x) {
  return std::nearbyint(x);  // A tie goes to the even number.
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// A shift by a negative number, or by the width or more, moves all bits out.
template <typename T>
bool ShiftsOut(T by) {
  return static_cast<std::make_unsigned_t<T>>(by) >= 8 * sizeof(T);
}

template <typename T>
T ShiftLeft(T x, T by) {
  return ShiftsOut(by) ? T{0} : static_cast<T>(x << by);
}

template <typename T>
T ShiftRight(T x, T by) {
  return static_cast<T>(ShiftsOut(by) ? (x >> ((8 * sizeof(T)) - 1)) >> 1 : x >> by);
}

template <typename T>
T BitwiseNot(T x) {
  return static_cast<T>(~x);
}

template <typename T>
uint8_t PopulationCount(T x) {
  return static_cast<uint8_t>(std::popcount(static_cast<std::make_unsigned_t<T>>(x)));
}

// ONNX leaves a float that is out of an integer's range undefined, and so does C++. Here it
// saturates, and NaN gives 0, so that every instruction set gives the same.
template <typename From, typename To>
To Cast(From x) {
  if constexpr (kIsHalf<From>) return Cast<float, To>(x);
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
    if (x <= static_cast<From>(Limits::lowest())) return Limits::lowest();
    if (std::isnan(x)) return 0;
  }
  return static_cast<To>(x);
}

template <typename T, auto Function>
void Unary(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const T* x = reinterpret_cast<const T*>(inputs[0]);
  auto* y = reinterpret_cast<decltype(Function(T()))*>(output);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = Function(x[i]);
}

template <typename T, auto Function>
void Binary(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const T* a = reinterpret_cast<const T*>(inputs[0]);
  const T* b = reinterpret_cast<const T*>(inputs[1]);
  auto* y = reinterpret_cast<decltype(Function(T(), T()))*>(output);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) y[i] = Function(a[i], b[i]);
}

template <typename T>
void Where(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const auto* condition = reinterpret_cast<const uint8_t*>(inputs[0]);
  const T* a = reinterpret_cast<const T*>(inputs[1]);
  const T* b = reinterpret_cast<const T*>(inputs[2]);
  T* y = reinterpret_cast<T*>(output);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    const T chosen = a[i];
    const T other = b[i];
    y[i] = condition[i] != 0 ? chosen : other;
  }
}

RowFunction FindWhere(int64_t size) {
  if (size <= 2) return size == 1 ? Where<uint8_t> : Where<uint16_t>;
  return size == 4 ? Where<uint32_t> : Where<uint64_t>;
}

template <Vector (*Function)(Vector)>
void InVectors(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const auto* x = reinterpret_cast<const float*>(inputs[0]);
  auto* y = reinterpret_cast<float*>(output);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Store(Function(Load(x + i)), y + i);
  if (i < count) StoreTail(Function(LoadTail(x + i, count - i, 0)), y + i, count - i);
}

// Squares, as in a spelled-out variance, are by far the most common power.
template <typename T>
void PowRow(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const T* exponents = reinterpret_cast<const T*>(inputs[1]);
  int others = 0;
  for (int64_t i = 0; i < count; ++i) others |= exponents[i] != 2 ? 1 : 0;
  if (others != 0) {
    Binary<T, Pow<T>>(inputs, output, count);
  } else {
    const std::array<const std::byte*, 2> twice = {inputs[0], inputs[0]};
    Binary<T, Mul<T>>(twice.data(), output, count);
  }
}

template <float (*Function)(float, float), size_t Single>
void WithScalar(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const float one = *reinterpret_cast<const float*>(inputs[Single]);
  const auto* x = reinterpret_cast<const float*>(inputs[1 - Single]);
  auto* y = reinterpret_cast<float*>(output);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i)
    y[i] = Single == 0 ? Function(one, x[i]) : Function(x[i], one);
}

template <int Exponent>
float WholePower(float x) {
  return Pow<float>(x, Exponent);
}

void PowOfScalar(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const float exponent = *reinterpret_cast<const float*>(inputs[1]);
  if (exponent == 2) {
    Unary<float, WholePower<2>>(inputs, output, count);
  } else if (exponent == 3) {
    Unary<float, WholePower<3>>(inputs, output, count);
  } else {
    WithScalar<Pow<float>, 1>(inputs, output, count);
  }
}

template <size_t Single>
RowFunction FindWithScalarAt(std::string_view op) {
  if (op == "Add") return WithScalar<Add<float>, Single>;
  if (op == "Sub") return WithScalar<Sub<float>, Single>;
  if (op == "Mul") return WithScalar<Mul<float>, Single>;
  if (op == "Div") return WithScalar<Div<float>, Single>;
  return op == "Pow" && Single == 1 ? PowOfScalar : nullptr;
}

RowFunction FindWithScalar(std::string_view op, size_t single) {
  return single == 0 ? FindWithScalarAt<0>(op) : FindWithScalarAt<1>(op);
}

template <typename T, typename Order>
constexpr RowFunction kCompare = Binary<T, Applied<T, Order, bool>>;

RowFunction FindForBool(std::string_view op) {
  if (op == "Not") return Unary<bool, Not>;
  if (op == "And") return kCompare<bool, std::bit_and<>>;
  if (op == "Or") return kCompare<bool, std::bit_or<>>;
  if (op == "Xor") return kCompare<bool, std::not_equal_to<>>;
  return nullptr;
}

template <typename T>
RowFunction FindForIntegers(std::string_view op) {
  if (op == "BitwiseAnd") return Binary<T, Applied<T, std::bit_and<>>>;
  if (op == "BitwiseOr") return Binary<T, Applied<T, std::bit_or<>>>;
  if (op == "BitwiseXor") return Binary<T, Applied<T, std::bit_xor<>>>;
  if (op == "BitwiseNot") return Unary<T, BitwiseNot<T>>;
  if (op == "PopulationCount") return Unary<T, PopulationCount<T>>;
  if (op == "ShiftLeft") return Binary<T, ShiftLeft<T>>;
  if (op == "ShiftRight") return Binary<T, ShiftRight<T>>;
  return nullptr;
}

template <typename T>
RowFunction FindForFloats(std::string_view op) {
  if (op == "Sqrt") return Unary<T, Sqrt<T>>;
  if (op == "Floor") return Unary<T, Floor<T>>;
  if (op == "Ceil") return Unary<T, Ceil<T>>;
  if (op == "Round") return Unary<T, Round<T>>;
  if constexpr (std::is_same_v<T, float>) {
    if (op == "Exp") return InVectors<VectorExp>;
    if (op == "Erf") return InVectors<VectorErf>;
    if (op == "Erfc") return InVectors<VectorErfc>;
    if (op == "Tanh") return InVectors<VectorTanh>;
    if (op == "Sigmoid") return InVectors<VectorSigmoid>;
    return FindLibraryRow(op, DType::kFloat32);
  }
  return op == "Sigmoid" ? Unary<double, Sigmoid> : FindLibraryRow(op, DType::kFloat64);
}

template <typename T>
RowFunction FindForNumbers(std::string_view op) {
  if (op == "Add") return Binary<T, Add<T>>;
  if (op == "Sub") return Binary<T, Sub<T>>;
  if (op == "Mul") return Binary<T, Mul<T>>;
  if (op == "Div") return Binary<T, Div<T>>;
  if (op == "Pow") return PowRow<T>;
  if (op == "Relu") return Unary<T, Relu<T>>;
  if (op == "FloorDiv") return Binary<T, FloorDiv<T>>;
  if (op == "FloorMod") return Binary<T, FloorMod<T>>;
  if (op == "Neg") return Unary<T, Neg<T>>;
  if (op == "Abs") return Unary<T, Abs<T>>;
  if (op == "Less") return kCompare<T, std::less<>>;
  if (op == "LessOrEqual") return kCompare<T, std::less_equal<>>;
  if (op == "Greater") return kCompare<T, std::greater<>>;
  if (op == "GreaterOrEqual") return kCompare<T, std::greater_equal<>>;
  if (op == "Mod") return Binary<T, Mod<T>>;
  if (op == "Sign") return Unary<T, Sign<T>>;
  if (op == "Max") return Binary<T, Combine<Reduction::kMax, T>>;
  if (op == "Min") return Binary<T, Combine<Reduction::kMin, T>>;
  if constexpr (std::is_integral_v<T>) {
    return FindForIntegers<T>(op);
  } else {
    return FindForFloats<T>(op);
  }
}

RowFunction Find(std::string_view op, DType input, DType output) {
  if (op == "Where") return FindWhere(SizeOf(output));
  return VisitDType(input, [&]<typename T>(std::type_identity<T>) -> RowFunction {
    if (op == "Cast") {
      return VisitDType(output, []<typename To>(std::type_identity<To>) -> RowFunction {
        return Unary<T, Cast<T, To>>;
      });
    }
    if constexpr (!kIsHalf<T>) {
      if (op == "Equal") return kCompare<T, std::equal_to<>>;
      if constexpr (!std::is_same_v<T, bool>) return FindForNumbers<T>(op);
    }
    return FindForBool(op);
  });
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(Find);
HWY_EXPORT(FindWithScalar);

RowFunction FindRowWithScalar(std::string_view op, size_t single) {
  return HWY_DYNAMIC_DISPATCH(FindWithScalar)(op, single);
}

RowFunction FindRowFunction(std::string_view op, DType input, DType output) {
  return HWY_DYNAMIC_DISPATCH(Find)(op, input, output);
}

}  // namespace partita
#endif
