// The table of plain arithmetic, comparisons and bits. Highway compiles this file once for each
// instruction set, and the compiler vectorises its loops.
#include "engine/kernels/simd/pointwise.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensor/hash.h"
#include "tensor/reduction.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/arithmetic.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/row_loops-inl.h"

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
    const T whole = std::round((a - rest) / b) - (rest != 0 && (rest > 0) != (b > 0) ? 1 : 0);
    return whole == 0 ? std::copysign(whole, a / b) : whole;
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

// On bytes, since GCC does not vectorise the negation of bools.
uint8_t Not(uint8_t x) { return x == 0 ? 1 : 0; }

template <typename T>
T Relu(T x) {
  return std::max(x, T{0});  // In this order, NaN stays NaN.
}

template <typename T>
T Sqrt(T x) {
  return std::sqrt(x);
}

template <typename T>
T CopySign(T size, T sign) {
  return std::copysign(size, sign);
}

template <typename T>
T NextAfter(T from, T towards) {
  return std::nextafter(from, towards);
}

double UniformAt(int64_t stream, int64_t place) { return Fraction(Mix(stream, place)); }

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

// Where only copies, so it also takes the 16-bit floats, and dtypes of one size share a function.
RowsByDType WhereRows() {
  const std::map<int64_t, RowFunction> by_size = {{1, Where<uint8_t>},
                                                  {2, Where<uint16_t>},
                                                  {4, Where<uint32_t>},
                                                  {8, Where<uint64_t>},
                                                  {16, Where<std::complex<double>>}};
  RowsByDType rows;
  for (const DType dtype : kAllDTypes) rows[dtype] = by_size.at(SizeOf(dtype));
  return rows;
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

template <float (*Function)(float, float)>
constexpr std::array<RowFunction, 2> kWithScalar = {WithScalar<Function, 0>,
                                                    WithScalar<Function, 1>};

template <typename T, typename Order>
constexpr RowFunction kCompare = Binary<T, Applied<T, Order, bool>>;

template <typename T, typename Operation>
constexpr RowFunction kBits = Binary<T, Applied<T, Operation>>;

std::span<const Pointwise> Arithmetic() {
  static const std::vector<Pointwise> kTable = {
      {"Add", For<kNumbers>([]<typename T>() { return Binary<T, Add<T>>; }), false,
       kWithScalar<Add<float>>},
      {"Sub", For<kNumbers>([]<typename T>() { return Binary<T, Sub<T>>; }), false,
       kWithScalar<Sub<float>>},
      {"Mul", For<kNumbers>([]<typename T>() { return Binary<T, Mul<T>>; }), false,
       kWithScalar<Mul<float>>},
      {"Div", For<kNumbers>([]<typename T>() { return Binary<T, Div<T>>; }), false,
       kWithScalar<Div<float>>},
      {"Mod", For<kNumbers>([]<typename T>() { return Binary<T, Mod<T>>; })},
      {"FloorMod", For<kNumbers>([]<typename T>() { return Binary<T, FloorMod<T>>; })},
      {"FloorDiv", For<kNumbers>([]<typename T>() { return Binary<T, FloorDiv<T>>; })},
      {"Max", For<kNumbers>([]<typename T>() { return Binary<T, Combine<Reduction::kMax, T>>; })},
      {"Min", For<kNumbers>([]<typename T>() { return Binary<T, Combine<Reduction::kMin, T>>; })},
      {"Relu", For<kNumbers>([]<typename T>() { return Unary<T, Relu<T>>; })},
      {"Neg", For<kNumbers>([]<typename T>() { return Unary<T, Neg<T>>; })},
      {"Abs", For<kNumbers>([]<typename T>() { return Unary<T, Abs<T>>; })},
      {"Sign", For<kNumbers>([]<typename T>() { return Unary<T, Sign<T>>; })},
      {"CopySign", For<kFloats>([]<typename T>() { return Binary<T, CopySign<T>>; })},
      {"NextAfter", For<kFloats>([]<typename T>() { return Binary<T, NextAfter<T>>; })},
      {"UniformAt", {{DType::kInt64, Binary<int64_t, UniformAt>}}},
      {"Sqrt", For<kFloats>([]<typename T>() { return Unary<T, Sqrt<T>>; })},
      {"Floor", For<kFloats>([]<typename T>() { return Unary<T, Floor<T>>; })},
      {"Ceil", For<kFloats>([]<typename T>() { return Unary<T, Ceil<T>>; })},
      {"Round", For<kFloats>([]<typename T>() { return Unary<T, Round<T>>; })},
      {"Equal", For<kAnyType>([]<typename T>() { return kCompare<T, std::equal_to<>>; })},
      {"Less", For<kNumbers>([]<typename T>() { return kCompare<T, std::less<>>; })},
      {"LessOrEqual", For<kNumbers>([]<typename T>() { return kCompare<T, std::less_equal<>>; })},
      {"Greater", For<kNumbers>([]<typename T>() { return kCompare<T, std::greater<>>; })},
      {"GreaterOrEqual",
       For<kNumbers>([]<typename T>() { return kCompare<T, std::greater_equal<>>; })},
      {"Not", {{DType::kBool, Unary<uint8_t, Not>}}},
      {"And", {{DType::kBool, kCompare<bool, std::bit_and<>>}}},
      {"Or", {{DType::kBool, kCompare<bool, std::bit_or<>>}}},
      {"Xor", {{DType::kBool, kCompare<bool, std::not_equal_to<>>}}},
      {"BitwiseAnd", For<kIntegers>([]<typename T>() { return kBits<T, std::bit_and<>>; })},
      {"BitwiseOr", For<kIntegers>([]<typename T>() { return kBits<T, std::bit_or<>>; })},
      {"BitwiseXor", For<kIntegers>([]<typename T>() { return kBits<T, std::bit_xor<>>; })},
      {"BitwiseNot", For<kIntegers>([]<typename T>() { return Unary<T, BitwiseNot<T>>; })},
      {"PopulationCount",
       For<kIntegers>([]<typename T>() { return Unary<T, PopulationCount<T>>; })},
      {"ShiftLeft", For<kIntegers>([]<typename T>() { return Binary<T, ShiftLeft<T>>; })},
      {"ShiftRight", For<kIntegers>([]<typename T>() { return Binary<T, ShiftRight<T>>; })},
      {"Where", WhereRows()},
  };
  return kTable;
}

RowFunction FindCast(DType from, DType to) {
  return VisitDType(from, [&]<typename From>(std::type_identity<From>) {
    return VisitDType(to, []<typename To>(std::type_identity<To>) -> RowFunction {
      // GCC vectorises the conversion of bytes, but not that of bools.
      using Read = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
      return Unary<Read, Cast<Read, To>>;
    });
  });
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(Arithmetic);
HWY_EXPORT(FindCast);

std::span<const Pointwise> ArithmeticTable() { return HWY_DYNAMIC_DISPATCH(Arithmetic)(); }

RowFunction CastRow(DType from, DType to) {
  const RowFunction written = VectorCastRow(from, to);
  return written != nullptr ? written : HWY_DYNAMIC_DISPATCH(FindCast)(from, to);
}

const Pointwise* FindPointwise(std::string_view name, std::optional<DType> dtype) {
  for (const std::span<const Pointwise> table :
       {ArithmeticTable(), FunctionTable(), ComplexTable()}) {
    const auto found = std::ranges::find(table, name, &Pointwise::name);
    if (found != table.end() && (!dtype || found->rows.contains(*dtype))) return &*found;
  }
  return nullptr;
}

}  // namespace partita
#endif
