// Element types, and the bridge from a run-time type to a C++ one.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "tensor/half.h"

namespace partita {

// The numbers are those of ONNX's TensorProto.DataType.
enum class DType : uint8_t {
  kFloat32 = 1,
  kUInt8 = 2,
  kInt8 = 3,
  kUInt16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUInt32 = 12,
  kUInt64 = 13,
  kComplex64 = 14,
  kComplex128 = 15,
  kBFloat16 = 16,
};

enum class DTypeKind : uint8_t { kFloat, kSigned, kUnsigned, kBool, kComplex };

struct DTypeTraits {
  DType dtype;
  std::string_view name;        // NumPy's.
  std::string_view short_name;  // For plans and messages.
  DTypeKind kind;
  int64_t bytes;
  char numpy_kind;    // NumPy knows bfloat16 only as 'V', raw bytes.
  int precision = 0;  // Of a float: the bits of its significand.
};

// A new dtype needs a row here, a case in VisitDType, and a name in include/partita/tensor.h.
inline constexpr auto kDTypeTraits = std::to_array<DTypeTraits>({
    {DType::kFloat32, "float32", "f32", DTypeKind::kFloat, 4, 'f', 24},
    {DType::kFloat64, "float64", "f64", DTypeKind::kFloat, 8, 'f', 53},
    {DType::kInt8, "int8", "i8", DTypeKind::kSigned, 1, 'i'},
    {DType::kInt16, "int16", "i16", DTypeKind::kSigned, 2, 'i'},
    {DType::kInt32, "int32", "i32", DTypeKind::kSigned, 4, 'i'},
    {DType::kInt64, "int64", "i64", DTypeKind::kSigned, 8, 'i'},
    {DType::kUInt8, "uint8", "u8", DTypeKind::kUnsigned, 1, 'u'},
    {DType::kUInt16, "uint16", "u16", DTypeKind::kUnsigned, 2, 'u'},
    {DType::kUInt32, "uint32", "u32", DTypeKind::kUnsigned, 4, 'u'},
    {DType::kUInt64, "uint64", "u64", DTypeKind::kUnsigned, 8, 'u'},
    {DType::kBool, "bool", "bool", DTypeKind::kBool, 1, 'b'},
    {DType::kFloat16, "float16", "f16", DTypeKind::kFloat, 2, 'f', 11},
    {DType::kBFloat16, "bfloat16", "bf16", DTypeKind::kFloat, 2, 'V', 8},
    {DType::kComplex64, "complex64", "c64", DTypeKind::kComplex, 8, 'c', 24},
    {DType::kComplex128, "complex128", "c128", DTypeKind::kComplex, 16, 'c', 53},
});

inline constexpr auto kAllDTypes =
    std::apply([](const auto&... rows) { return std::array{rows.dtype...}; }, kDTypeTraits);

inline constexpr std::string_view kDTypesText =
    "float16, bfloat16, float32, float64, complex64, complex128, int8 to uint64, and bool";

const DTypeTraits& TraitsOf(DType dtype);

inline int64_t SizeOf(DType dtype) { return TraitsOf(dtype).bytes; }
inline std::string_view Name(DType dtype) { return TraitsOf(dtype).name; }
inline std::string_view ShortName(DType dtype) { return TraitsOf(dtype).short_name; }
inline char NumpyKind(DType dtype) { return TraitsOf(dtype).numpy_kind; }

inline bool IsFloat(DType dtype) { return TraitsOf(dtype).kind == DTypeKind::kFloat; }
inline bool IsHalf(DType dtype) { return IsFloat(dtype) && SizeOf(dtype) == 2; }
inline bool IsBool(DType dtype) { return TraitsOf(dtype).kind == DTypeKind::kBool; }
inline bool IsInteger(DType dtype) {
  return TraitsOf(dtype).kind == DTypeKind::kSigned || TraitsOf(dtype).kind == DTypeKind::kUnsigned;
}
inline bool IsComplex(DType dtype) { return TraitsOf(dtype).kind == DTypeKind::kComplex; }
inline bool IsReal(DType dtype) { return !IsComplex(dtype); }
inline bool IsInexact(DType dtype) { return IsFloat(dtype) || IsComplex(dtype); }
// A number is real, unless the name says otherwise.
inline bool IsNumber(DType dtype) { return IsFloat(dtype) || IsInteger(dtype); }
inline bool IsNumberOrComplex(DType dtype) { return !IsBool(dtype); }

DType PartOf(DType dtype);     // Of a complex dtype, that of its two parts. Any other stays.
DType ComplexOf(DType dtype);  // The complex dtype that holds these floats.

[[noreturn]] void ThrowNotReal(DType dtype);  // An InputError.

std::optional<DType> DTypeFromNumber(int64_t number);
DType DTypeNamed(std::string_view name);  // Throws InputError.

// Returns `visit(std::type_identity<T>())`, where T is the C++ type of `dtype`. Most code needs an
// order or a conversion that complex numbers lack, so for those it throws InputError.
template <typename Visit>
decltype(auto) VisitDType(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(std::type_identity<float>());
    case DType::kFloat64:
      return visit(std::type_identity<double>());
    case DType::kInt8:
      return visit(std::type_identity<int8_t>());
    case DType::kInt16:
      return visit(std::type_identity<int16_t>());
    case DType::kInt32:
      return visit(std::type_identity<int32_t>());
    case DType::kInt64:
      return visit(std::type_identity<int64_t>());
    case DType::kUInt8:
      return visit(std::type_identity<uint8_t>());
    case DType::kUInt16:
      return visit(std::type_identity<uint16_t>());
    case DType::kUInt32:
      return visit(std::type_identity<uint32_t>());
    case DType::kUInt64:
      return visit(std::type_identity<uint64_t>());
    case DType::kBool:
      return visit(std::type_identity<bool>());
    case DType::kFloat16:
      return visit(std::type_identity<Float16>());
    case DType::kBFloat16:
      return visit(std::type_identity<BFloat16>());
    case DType::kComplex64:
    case DType::kComplex128:
      ThrowNotReal(dtype);
  }
  throw std::logic_error("not a dtype");
}

// The same for all dtypes.
template <typename Visit>
decltype(auto) VisitAnyDType(DType dtype, Visit visit) {
  if (dtype == DType::kComplex64) return visit(std::type_identity<std::complex<float>>());
  if (dtype == DType::kComplex128) return visit(std::type_identity<std::complex<double>>());
  return VisitDType(dtype, visit);
}

template <typename T>
inline constexpr bool kIsComplex = false;
template <typename T>
inline constexpr bool kIsComplex<std::complex<T>> = true;

}  // namespace partita
