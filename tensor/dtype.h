// Element types, and the bridge from a run-time type to a C++ one.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>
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
  kBFloat16 = 16,
};

inline constexpr std::array kAllDTypes = {
    DType::kFloat32, DType::kFloat64, DType::kInt8,    DType::kInt16,  DType::kInt32,
    DType::kInt64,   DType::kUInt8,   DType::kUInt16,  DType::kUInt32, DType::kUInt64,
    DType::kBool,    DType::kFloat16, DType::kBFloat16};

inline constexpr std::string_view kDTypesText =
    "float16, bfloat16, float32, float64, int8 to uint64, and bool";

int64_t SizeOf(DType dtype);
std::string_view Name(DType dtype);       // "float32"
std::string_view ShortName(DType dtype);  // "f32"
char NumpyKind(DType dtype);              // 'f', 'i', 'u' or 'b', and 'V' for bfloat16
bool IsFloat(DType dtype);
bool IsHalf(DType dtype);  // One of the 16-bit floats.
bool IsInteger(DType dtype);
bool IsNumber(DType dtype);
std::optional<DType> DTypeFromNumber(int64_t number);
DType DTypeNamed(std::string_view name);  // Throws InputError.

// Returns `visit(std::type_identity<T>())`, where T is the C++ type of `dtype`.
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
  }
  throw std::logic_error("not a dtype");
}

}  // namespace partita
