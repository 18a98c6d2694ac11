// Makes the rows of the pointwise tables from functions of one element. Highway includes this once
// for each instruction set, which is why the guard toggles.
#if defined(PARTITA_ROW_LOOPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PARTITA_ROW_LOOPS_INL_H_
#undef PARTITA_ROW_LOOPS_INL_H_
#else
#define PARTITA_ROW_LOOPS_INL_H_
#endif

#include <hwy/highway.h>

#include <type_traits>

#include "engine/kernels/simd/pointwise.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {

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

// Which element types a function takes. 16-bit floats are never computed on.
enum Takes : uint8_t { kBools = 1, kIntegers = 2, kFloats = 4, kNumbers = 6, kAnyType = 7 };

template <typename T>
inline constexpr Takes kClassOf = std::is_same_v<T, bool> ? kBools
                                  : std::is_integral_v<T> ? kIntegers
                                                          : kFloats;

// `row` is a generic lambda, which returns the row function for its element type.
template <Takes Types, typename Row>
RowsByDType For(Row row) {
  RowsByDType rows;
  for (const DType dtype : kAllDTypes) {
    if (IsComplex(dtype)) continue;
    VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
      if constexpr (!kIsHalf<T> && (Types & kClassOf<T>) != 0)
        rows[dtype] = row.template operator()<T>();
    });
  }
  return rows;
}

}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
