// Products of float32 rows with weights that are quantised in blocks, and lie in strips.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/kernels/gemm.h"
#include "graph/define/block_formats.h"
#include "tensor/view.h"

namespace partita {

// The scales and zero points of a format that does not hold its own. Both lie in strips.
struct BlockScales {
  const std::byte* scales = nullptr;
  bool halves = false;  // The scales are float16, and not float32.
  int64_t count = 0;    // For each column.
  int shift = 0;        // A scale serves 2^shift weights.
  // Null for the middle of the integers' range. Else float32, one for each scale; or if there are
  // `zero_bytes` for each column, packed as the weights are, of which `skipped` come before ours.
  const std::byte* zeros = nullptr;
  int64_t zero_bytes = 0;
  int64_t skipped = 0;
};

struct BlockMatrix {
  const BlockFormat* format = nullptr;
  int64_t block = 0;  // In weights.
  const std::byte* strips = nullptr;
  BlockScales scales;
};

// c = a b, where c is dense, the rows of a are consecutive, and no size is 0. If it `rounds`, each
// 32 or 16 elements of a are first rounded to 8 bits, with a scale of their own.
void BlockGemm(const GemmSize& size, const float* a, int64_t a_leading, const BlockMatrix& b,
               float* c, bool rounds);

// Packs the bytes [rows, blocks, bytes] of a format into strips.
void PackBlockStrips(const BlockFormat& format, const View& blocks, std::byte* to);

// The reverse, for one column of so many blocks, of a format that holds its own scales.
void UnpackBlocks(const BlockFormat& format, const std::byte* strips, int64_t blocks,
                  int64_t column, std::byte* to);

// Decodes `count` blocks that follow each other, of a format that holds its own scales.
void DecodeBlocks(const BlockFormat& format, const std::byte* blocks, int64_t count, float* to);

}  // namespace partita
