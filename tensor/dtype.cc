#include "tensor/dtype.h"

#include <algorithm>

#include "tensor/error.h"

namespace partita {

const DTypeTraits& TraitsOf(DType dtype) {
  static constexpr auto kByNumber = [] {
    std::array<const DTypeTraits*, UINT8_MAX + 1> rows{};
    for (const DTypeTraits& traits : kDTypeTraits)
      rows[static_cast<size_t>(traits.dtype)] = &traits;
    return rows;
  }();
  return *kByNumber[static_cast<size_t>(dtype)];
}

DType PartOf(DType dtype) {
  if (!IsComplex(dtype)) return dtype;
  return dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
}

DType ComplexOf(DType dtype) {
  return PartOf(dtype) == DType::kFloat64 ? DType::kComplex128 : DType::kComplex64;
}

void ThrowNotReal(DType dtype) { throw InputError("it needs real numbers, not {}", Name(dtype)); }

std::optional<DType> DTypeFromNumber(int64_t number) {
  for (const DType dtype : kAllDTypes) {
    if (static_cast<int64_t>(dtype) == number) return dtype;
  }
  return std::nullopt;
}

DType DTypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kDTypeTraits, name, &DTypeTraits::name);
  if (found != kDTypeTraits.end()) return found->dtype;
  throw InputError("Partita has no dtype {}; it has {}", name, kDTypesText);
}

}  // namespace partita
