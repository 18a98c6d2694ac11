// The elementwise functions that come from the C library, which has its own instruction sets.
#include <cmath>
#include <map>

#include "engine/kernels/simd/pointwise_rows.h"

namespace partita {
namespace {

template <typename T, T (*Function)(T)>
void Row(const std::byte* const* inputs, std::byte* output, int64_t count) {
  const T* x = reinterpret_cast<const T*>(inputs[0]);
  T* y = reinterpret_cast<T*>(output);
  for (int64_t i = 0; i < count; ++i) y[i] = Function(x[i]);
}

template <typename T>
RowFunction Find(std::string_view op) {
  static const std::map<std::string_view, RowFunction> kRows = {
      {"Log", Row<T, std::log>},     {"Log1p", Row<T, std::log1p>}, {"Expm1", Row<T, std::expm1>},
      {"Sin", Row<T, std::sin>},     {"Cos", Row<T, std::cos>},     {"Tan", Row<T, std::tan>},
      {"Asin", Row<T, std::asin>},   {"Acos", Row<T, std::acos>},   {"Atan", Row<T, std::atan>},
      {"Sinh", Row<T, std::sinh>},   {"Cosh", Row<T, std::cosh>},   {"Tanh", Row<T, std::tanh>},
      {"Asinh", Row<T, std::asinh>}, {"Acosh", Row<T, std::acosh>}, {"Atanh", Row<T, std::atanh>},
      {"Exp", Row<T, std::exp>},     {"Erf", Row<T, std::erf>},     {"Erfc", Row<T, std::erfc>}};
  const auto found = kRows.find(op);
  return found == kRows.end() ? nullptr : found->second;
}

}  // namespace

RowFunction FindLibraryRow(std::string_view op, DType dtype) {
  return dtype == DType::kFloat32 ? Find<float>(op) : Find<double>(op);
}

}  // namespace partita
