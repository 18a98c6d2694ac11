// A tile of c is 6 rows by 2 vectors: 12 sums, 2 vectors of b and a broadcast of a fill 15 of
// AVX2's 16 registers. A block of b is packed into panels one tile wide, and stays in the
// second-level cache while every row of a passes by; a tile's rows of a stay in the first.
#include "engine/kernels/packed_gemm.h"

#include <algorithm>
#include <array>

#include "graph/tensor/tensor.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/packed_gemm.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileRows = 6;
constexpr int64_t kTileColumns = 2 * kLanes;
constexpr int64_t kBlockDepth = 384;
constexpr int64_t kBlockColumns = 192;  // With the depth, 288 KiB.

struct Tile {
  const float* a;
  int64_t a_leading;
  const float* panel;
  int64_t depth;
  float* c;
  int64_t c_leading;
  bool adds;  // To what an earlier block left in c.
};

template <int64_t Rows>
void MultiplyTile(const Tile& tile) {
  Vector sums[Rows][2];  // NOLINT(*-member-init)
#pragma GCC unroll 6
  for (int64_t i = 0; i < Rows; ++i) {
    sums[i][0] = sums[i][1] = Splat(0);
    __builtin_prefetch(tile.c + (i * tile.c_leading));
  }
#pragma GCC unroll 4
  for (int64_t p = 0; p < tile.depth; ++p) {
    const Vector left = Load(tile.panel + (p * kTileColumns));
    const Vector right = Load(tile.panel + (p * kTileColumns) + kLanes);
#pragma GCC unroll 6
    for (int64_t i = 0; i < Rows; ++i) {
      const Vector factor = Splat(tile.a[(i * tile.a_leading) + p]);
      sums[i][0] = hn::MulAdd(factor, left, sums[i][0]);
      sums[i][1] = hn::MulAdd(factor, right, sums[i][1]);
    }
  }
#pragma GCC unroll 6
  for (int64_t i = 0; i < Rows; ++i) {
    float* row = tile.c + (i * tile.c_leading);
    Store(tile.adds ? hn::Add(sums[i][0], Load(row)) : sums[i][0], row);
    Store(tile.adds ? hn::Add(sums[i][1], Load(row + kLanes)) : sums[i][1], row + kLanes);
  }
}

// A tile at the right edge goes through a full-width one on the stack.
void MultiplyTile(Tile tile, int64_t rows, int64_t columns) {
  constexpr std::array kByRows = {MultiplyTile<1>, MultiplyTile<2>, MultiplyTile<3>,
                                  MultiplyTile<4>, MultiplyTile<5>, MultiplyTile<6>};
  if (columns == kTileColumns) {
    kByRows[rows - 1](tile);
    return;
  }
  std::array<float, kTileRows * kTileColumns> wide{};
  kByRows[rows - 1](
      {tile.a, tile.a_leading, tile.panel, tile.depth, wide.data(), kTileColumns, false});
  for (int64_t i = 0; i < rows; ++i, tile.c += tile.c_leading) {
    for (int64_t j = 0; j < columns; ++j) {
      tile.c[j] = wide[(i * kTileColumns) + j] + (tile.adds ? tile.c[j] : 0);
    }
  }
}

void Pack(const float* b, int64_t leading, int64_t depth, int64_t columns, float* panels) {
  constexpr int64_t kRowsAhead = 4;
  for (int64_t p = 0; p < depth; ++p, b += leading) {
    for (int64_t j = 0; j < columns; j += kTileColumns) {
      if (p + kRowsAhead < depth) __builtin_prefetch(b + (kRowsAhead * leading) + j);
      float* to = panels + (j * depth) + (p * kTileColumns);
      if (j + kTileColumns <= columns) {
        Store(Load(b + j), to);
        Store(Load(b + j + kLanes), to + kLanes);
      } else {
        std::fill(std::copy(b + j, b + columns, to), to + kTileColumns, 0);
      }
    }
  }
}

void Multiply(const GemmSize& size, const GemmOperand& a, const GemmOperand& b, std::byte* c) {
  const Tensor block({DType::kFloat32, {kBlockDepth, kBlockColumns}});
  float* panels = block.elements<float>().data();
  for (int64_t p = 0; p < size.k; p += kBlockDepth) {
    const int64_t depth = std::min(kBlockDepth, size.k - p);
    for (int64_t first = 0; first < size.n; first += kBlockColumns) {
      const int64_t columns = std::min(kBlockColumns, size.n - first);
      Pack(reinterpret_cast<const float*>(b.data) + (p * b.leading) + first, b.leading, depth,
           columns, panels);
      for (int64_t i = 0; i < size.m; i += kTileRows) {
        const float* rows = reinterpret_cast<const float*>(a.data) + (i * a.leading) + p;
        float* results = reinterpret_cast<float*>(c) + (i * size.n) + first;
        for (int64_t j = 0; j < columns; j += kTileColumns) {
          MultiplyTile({rows, a.leading, panels + (j * depth), depth, results + j, size.n, p > 0},
                       std::min(kTileRows, size.m - i), std::min(kTileColumns, columns - j));
        }
      }
    }
  }
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(Multiply);

void PackedGemm(const GemmSize& size, const GemmOperand& a, const GemmOperand& b, std::byte* c) {
  HWY_DYNAMIC_DISPATCH(Multiply)(size, a, b, c);
}

}  // namespace partita
#endif
