#include "tensor/dtype.h"

#include <algorithm>

#include "tensor/error.h"

namespace partita {
namespace {

struct Spelling {
  DType dtype;
  std::string_view name;
  std::string_view short_name;
};

constexpr std::array<Spelling, kAllDTypes.size()> kSpellings = {{
    {DType::kFloat32, "float32", "f32"},
    {DType::kFloat64, "float64", "f64"},
    {DType::kInt8, "int8", "i8"},
    {DType::kInt16, "int16", "i16"},
    {DType::kInt32, "int32", "i32"},
    {DType::kInt64, "int64", "i64"},
    {DType::kUInt8, "uint8", "u8"},
    {DType::kUInt16, "uint16", "u16"},
    {DType::kUInt32, "uint32", "u32"},
    {DType::kUInt64, "uint64", "u64"},
    {DType::kBool, "bool", "bool"},
    {DType::kFloat16, "float16", "f16"},
    {DType::kBFloat16, "bfloat16", "bf16"},
}};

const Spelling& SpellingOf(DType dtype) {
  return *std::ranges::find(kSpellings, dtype, &Spelling::dtype);
}

}  // namespace

int64_t SizeOf(DType dtype) {
  return VisitDType(dtype, []<typename T>(std::type_identity<T>) -> int64_t { return sizeof(T); });
}

std::string_view Name(DType dtype) { return SpellingOf(dtype).name; }
std::string_view ShortName(DType dtype) { return SpellingOf(dtype).short_name; }
char NumpyKind(DType dtype) { return dtype == DType::kBFloat16 ? 'V' : Name(dtype).front(); }
bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || IsHalf(dtype);
}
bool IsHalf(DType dtype) { return dtype == DType::kFloat16 || dtype == DType::kBFloat16; }
bool IsInteger(DType dtype) { return IsNumber(dtype) && !IsFloat(dtype); }
bool IsNumber(DType dtype) { return dtype != DType::kBool; }

std::optional<DType> DTypeFromNumber(int64_t number) {
  for (const DType dtype : kAllDTypes) {
    if (static_cast<int64_t>(dtype) == number) return dtype;
  }
  return std::nullopt;
}

DType DTypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kSpellings, name, &Spelling::name);
  if (found != kSpellings.end()) return found->dtype;
  throw InputError("Partita has no dtype {}; it has {}", name, kDTypesText);
}

}  // namespace partita
