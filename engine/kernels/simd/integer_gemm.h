// The exact product of two matrices of bytes, each less its zero points, with sums that wrap at 32
// bits. Nothing saturates on the way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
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
  int32_t middle = 0;  // Less this, the bytes are from -128 to 127: so 128 if they are unsigned.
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
  int32_t least = 0;  // For the product's own use.
};

struct ByteRange {
  int32_t least = 0;
  int32_t most = 0;
};

// The ranges of a kernel's weights, a tile at a time. Those of `lasting` weights are found once.
class ByteRanges {
 public:
  explicit ByteRanges(bool lasting) : lasting_(lasting) {}

  ByteRange Of(const std::byte* bytes, int64_t count, bool is_signed);

 private:
  bool lasting_;
  std::mutex mutex_;
  std::map<const std::byte*, ByteRange> known_;
};

// That of the strips or, where the columns are windows, of the rows. It is asked only if it
// matters.
using WeightRange = std::function<ByteRange()>;

// c is dense, and int32 or, with scales, float32. Only the depth may be 0.
void IntegerGemm(const GemmSize& size, const ByteRows& a, const ByteColumns& b,
                 const WeightRange& range, std::byte* c);

}  // namespace partita
