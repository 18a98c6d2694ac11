// The arithmetic of the elementwise operators, on consecutive elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "tensor/dtype.h"

namespace partita {

// The output may be one of the inputs.
using RowFunction = void (*)(const std::byte* const* inputs, std::byte* output, int64_t count);

// The function for this CPU's widest instruction set; null if `op` is not elementwise.
RowFunction FindRowFunction(std::string_view op, DType input, DType output);

// For the commonest float32 operators, a function of which input `single` is one element; or null.
RowFunction FindRowWithScalar(std::string_view op, size_t single);

// The part of FindRowFunction for float32 and float64 that is not vectorised.
RowFunction FindLibraryRow(std::string_view op, DType dtype);

}  // namespace partita
