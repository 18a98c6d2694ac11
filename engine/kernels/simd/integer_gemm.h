// The exact product of two matrices of bytes, each less its zero points, with sums that wrap at 32
// bits. Nothing saturates on the way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "engine/kernels/gemm.h"
#include "engine/kernels/kernel.h"

namespace partita {

// The zero point and the scale of each row, or of each column.
struct Quantization {
  std::vector<int32_t> zeros;
  std::vector<float> scales;  // Empty if the result is to stay int32.

  const float* scales_or_null() const { return scales.empty() ? nullptr : scales.data(); }
};

// Those of input 0 or 1 of a quantised product, for `count` rows or columns and a panel more. The
// product's further inputs are the two zero points and the two scales.
Quantization ReadQuantization(const KernelSpec& spec, Pointers data, size_t operand, int64_t count);

struct ByteRows {
  const std::byte* data = nullptr;
  int64_t leading = 0;
  bool is_signed = false;
  const int32_t* zeros = nullptr;
  const float* scales = nullptr;
};

// Unsigned bytes: either `strips` (see strips.h), or windows on an image of quads. Then quad q of
// column j is image[starts[j] + taps[q]], and `starts` is filled up to the widest panel.
struct ByteColumns {
  const std::byte* strips = nullptr;
  const int32_t* image = nullptr;
  const int32_t* starts = nullptr;
  const int32_t* taps = nullptr;
  int32_t raised = 0;  // So much has been added to each byte, and not to its zero point.
  const int32_t* zeros = nullptr;
  const float* scales = nullptr;
};

// c is dense, and int32 or, with scales, float32. Only the depth may be 0.
void IntegerGemm(const GemmSize& size, const ByteRows& a, const ByteColumns& b, std::byte* c);

}  // namespace partita
