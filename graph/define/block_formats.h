// The formats of weights that are quantised in blocks. Such a matrix is a tensor of bytes,
// uint8[columns, blocks, bytes], so every cut of it falls between blocks.
//
// A new format needs a row here, and a struct in engine/kernels/simd/block_codecs-inl.h.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace partita {

struct BlockFormat {
  std::string_view name;
  int bits = 0;  // Of one quantised weight.
  // A format that holds its own scales has blocks of one size. In the others these two are 0: a
  // block is a power of two of at least 16 weights, and scales and zero points are other operands.
  int64_t weights = 0;
  int64_t bytes = 0;
  // In 2, each byte has a weight of two neighbouring columns. The tensor then has a row for each
  // pair of columns.
  int64_t columns = 1;

  constexpr bool has_scales() const { return weights > 0; }
  constexpr int64_t WeightsIn(int64_t block_bytes) const {
    return has_scales() ? weights : block_bytes * 8 / bits / columns;
  }
};

inline constexpr auto kBlockFormats = std::to_array<BlockFormat>({
    // GGUF's.
    {"Q4_0", 4, 32, 18},
    {"Q4_1", 4, 32, 20},
    {"Q5_0", 5, 32, 22},
    {"Q5_1", 5, 32, 24},
    {"Q8_0", 8, 32, 34},
    {"Q4_K", 4, 256, 144},
    {"Q5_K", 5, 256, 176},
    {"Q6_K", 6, 256, 210},
    // MatMulNBits'. The first weight is in a byte's lowest bits.
    {"UINT2", 2},
    {"UINT4", 4},
    {"UINT8", 8},
    // ONNX's matrices of 4-bit integers. A signed weight counts as 8 more than it is.
    {.name = "UINT4_PAIRS", .bits = 4, .columns = 2},
    {.name = "INT4_PAIRS", .bits = 4, .columns = 2},
});

constexpr const BlockFormat* FindBlockFormat(std::string_view name) {
  const auto* found = std::ranges::find(kBlockFormats, name, &BlockFormat::name);
  return found == kBlockFormats.end() ? nullptr : found;
}

}  // namespace partita
