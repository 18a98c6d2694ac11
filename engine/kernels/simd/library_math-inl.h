// The C library's mathematical functions, on vectors: `library::log` and so on. glibc has them
// all for x86 since 2.35, within 4 units in the last place. Elsewhere they run lane by lane.
// Highway includes this once for each instruction set, which is why the guard toggles.
#if defined(PARTITA_LIBRARY_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PARTITA_LIBRARY_MATH_INL_H_
#undef PARTITA_LIBRARY_MATH_INL_H_
#else
#define PARTITA_LIBRARY_MATH_INL_H_
#endif

#include <array>
#include <cmath>

#include "engine/kernels/simd/vector_math-inl.h"

// How x86's vector ABI names the variants of a function for doubles and for floats.
#undef PARTITA_OF_DOUBLES
#undef PARTITA_OF_FLOATS
#if defined(__clang__) || __GLIBC__ * 100 + __GLIBC_MINOR__ < 235
// Clang would pass the vectors in memory, since the whole file is not compiled for AVX.
#elif HWY_TARGET == HWY_AVX3
#define PARTITA_OF_DOUBLES "_ZGVeN8"
#define PARTITA_OF_FLOATS "_ZGVeN16"
#elif HWY_TARGET == HWY_AVX2
#define PARTITA_OF_DOUBLES "_ZGVdN4"
#define PARTITA_OF_FLOATS "_ZGVdN8"
#endif

#undef PARTITA_UNARY
#undef PARTITA_BINARY
// NOLINTBEGIN(*-macro-usage, readability-identifier-naming): the names are C's.
#ifdef PARTITA_OF_DOUBLES
#define PARTITA_UNARY(name)                                                \
  Raw<double> name##_raw(Raw<double>) asm(PARTITA_OF_DOUBLES "v_" #name);  \
  Raw<float> name##_raw(Raw<float>) asm(PARTITA_OF_FLOATS "v_" #name "f"); \
  template <typename V>                                                    \
  HWY_INLINE V name(V x) {                                                 \
    return {name##_raw(x.raw)};                                            \
  }
#define PARTITA_BINARY(name)                                                            \
  Raw<double> name##_raw(Raw<double>, Raw<double>) asm(PARTITA_OF_DOUBLES "vv_" #name); \
  Raw<float> name##_raw(Raw<float>, Raw<float>) asm(PARTITA_OF_FLOATS "vv_" #name "f"); \
  template <typename V>                                                                 \
  HWY_INLINE V name(V x, V y) {                                                         \
    return {name##_raw(x.raw, y.raw)};                                                  \
  }
#else
#define PARTITA_UNARY(name)                                                \
  template <typename V>                                                    \
  HWY_INLINE V name(V x) {                                                 \
    return ByLanes(x, x, [](auto a, auto /*b*/) { return std::name(a); }); \
  }
#define PARTITA_BINARY(name)                                              \
  template <typename V>                                                   \
  HWY_INLINE V name(V x, V y) {                                           \
    return ByLanes(x, y, [](auto a, auto b) { return std::name(a, b); }); \
  }
#endif

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE::library {

template <typename T>
using Raw = decltype(VectorOf<T>::raw);

template <typename V, typename Function>
HWY_INLINE V ByLanes(V x, V y, Function function) {
  using T = hn::TFromV<V>;
  std::array<T, kLanesOf<T>> a{};
  std::array<T, kLanesOf<T>> b{};
  Store(x, a.data());
  Store(y, b.data());
  for (size_t i = 0; i < a.size(); ++i) a[i] = function(a[i], b[i]);
  return Load(a.data());
}

PARTITA_UNARY(acos)
PARTITA_UNARY(acosh)
PARTITA_UNARY(asin)
PARTITA_UNARY(asinh)
PARTITA_UNARY(atan)
PARTITA_UNARY(atanh)
PARTITA_UNARY(cos)
PARTITA_UNARY(cosh)
PARTITA_UNARY(erf)
PARTITA_UNARY(erfc)
PARTITA_UNARY(exp)
PARTITA_UNARY(expm1)
PARTITA_UNARY(log)
PARTITA_UNARY(log1p)
PARTITA_UNARY(log2)
PARTITA_UNARY(log10)
PARTITA_UNARY(sin)
PARTITA_UNARY(sinh)
PARTITA_UNARY(tan)
PARTITA_UNARY(tanh)
PARTITA_BINARY(atan2)
PARTITA_BINARY(hypot)
PARTITA_BINARY(pow)
// NOLINTEND(*-macro-usage, readability-identifier-naming)

}  // namespace partita::HWY_NAMESPACE::library
HWY_AFTER_NAMESPACE();

#endif
