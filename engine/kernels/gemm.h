// One matrix product, by the library that is fastest for the dtype.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/dtype.h"

namespace partita {

// A matrix whose rows, or if `transposed` whose columns, are consecutive and `leading` apart.
struct GemmOperand {
  const std::byte* data = nullptr;
  int64_t leading = 0;
  bool transposed = false;
};

struct GemmSize {
  int64_t m = 1;
  int64_t k = 1;
  int64_t n = 1;
};

// c = a b, where c is dense and no size is 0.
void Gemm(DType dtype, const GemmSize& size, const GemmOperand& a, const GemmOperand& b,
          std::byte* c);

}  // namespace partita
