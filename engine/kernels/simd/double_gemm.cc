// The inner loop holds 6 rows of c, a panel wide, in registers. A panel of b stays in the
// first-level cache while a block of a passes by from the second. A product with a vector is bound
// by memory instead, and reads several rows of the matrix at once.
#include "engine/kernels/simd/double_gemm.h"

#include <algorithm>
#include <array>
#include <utility>

#include "engine/kernels/scratch.h"
#include "tensor/shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/double_gemm.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

using Wide = VectorOf<double>;
constexpr int64_t kWide = kLanesOf<double>;
constexpr int64_t kRows = 6;
constexpr int64_t kVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kWidth = kVectors * kWide;
constexpr int64_t kDepth = HWY_TARGET == HWY_AVX3 ? 128 : 256;
constexpr int64_t kBlockRows = 20 * kRows;
constexpr int64_t kBlockColumns = 1024;
constexpr int64_t kStreams = 4;

struct Matrix {
  const double* data;
  int64_t down;  // From one row to the next.
  int64_t across;

  const double* at(int64_t row, int64_t column) const {
    return data + (row * down) + (column * across);
  }
  Matrix From(int64_t row, int64_t column) const { return {at(row, column), down, across}; }
  Matrix Turned() const { return {data, across, down}; }
};

Matrix MatrixOf(const GemmOperand& operand) {
  const Matrix rows = {reinterpret_cast<const double*>(operand.data), operand.leading, 1};
  return operand.transposed ? rows.Turned() : rows;
}

// Copies `depth` rows of `columns` elements into panels of `Width` columns, filled up with zeros.
template <int64_t Width>
void Pack(const Matrix& from, int64_t depth, int64_t columns, double* __restrict to) {
  const int64_t whole = columns / Width * Width;
  if (from.across == 1) {
    for (int64_t p = 0; p < depth; ++p) {
      for (int64_t j = 0; j < whole; j += Width)
        std::copy_n(from.at(p, 0) + j, Width, to + (j * depth) + (p * Width));
    }
  } else {
    for (int64_t j = 0; j < whole; j += Width) {
      for (int64_t p = 0; p < depth; ++p) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < Width; ++i) to[(j * depth) + (p * Width) + i] = *from.at(p, j + i);
      }
    }
  }
  for (int64_t p = 0; p < depth && whole < columns; ++p) {
    for (int64_t i = 0; i < Width; ++i)
      to[(whole * depth) + (p * Width) + i] = whole + i < columns ? *from.at(p, whole + i) : 0;
  }
}

struct Patch {
  Matrix a;
  const double* b;  // A panel.
  int64_t depth;
  double* c;
  int64_t c_leading;
  int64_t last_lanes;  // How many lanes of each row's last vector are used.
  bool adds;           // Whether to add to what an earlier block left in c.
};

template <int64_t Rows, int64_t Vectors>
void MultiplyPatch(const Patch& patch) {
  Wide sums[Rows][Vectors];  // NOLINT(*-member-init)
#pragma GCC unroll 24
  for (int64_t i = 0; i < Rows * Vectors; ++i) {
    sums[i / Vectors][i % Vectors] = Splat<double>(0);
    __builtin_prefetch(patch.c + (i / Vectors * patch.c_leading) + (i % Vectors * kWide), 1);
  }
  Matrix a = patch.a;
  const double* end = patch.b + (patch.depth * kWidth);
#pragma GCC unroll 2
  for (const double* b = patch.b; b < end; b += kWidth, a.data += a.across) {
    Wide row[Vectors];  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) row[v] = Load(b + (v * kWide));
#pragma GCC unroll 6
    for (int64_t i = 0; i < Rows; ++i) {
      const Wide factor = Splat<double>(*a.at(i, 0));
#pragma GCC unroll 4
      for (int64_t v = 0; v < Vectors; ++v) sums[i][v] = hn::MulAdd(factor, row[v], sums[i][v]);
    }
  }
  const Patch kept = patch;  // No store can change a copy.
#pragma GCC unroll 24
  for (int64_t i = 0; i < Rows * Vectors; ++i) {
    const Wide sum = sums[i / Vectors][i % Vectors];
    double* to = kept.c + (i / Vectors * kept.c_leading) + (i % Vectors * kWide);
    if ((i + 1) % Vectors != 0 || kept.last_lanes == kWide) {
      Store(kept.adds ? hn::Add(sum, Load(to)) : sum, to);
    } else {
      StoreTail(kept.adds ? hn::Add(sum, LoadTail(to, kept.last_lanes, 0)) : sum, to,
                kept.last_lanes);
    }
  }
}

template <size_t... Index>
constexpr auto PatchKernels(std::index_sequence<Index...> /*indices*/) {
  return std::array{MultiplyPatch<(Index / kVectors) + 1, (Index % kVectors) + 1>...};
}

// `first` is the block's first patch, and the rows of the next lie `a_step` further.
void MultiplyBlock(const Patch& first, int64_t a_step, int64_t rows, int64_t columns) {
  static constexpr auto kKernels = PatchKernels(std::make_index_sequence<kRows * kVectors>());
  for (int64_t j = 0; j < columns; j += kWidth) {
    const int64_t width = std::min(kWidth, columns - j);
    const int64_t vectors = DivideUp(width, kWide);
    Patch patch = first;
    patch.b += j * patch.depth;
    patch.c += j;
    patch.last_lanes = width - ((vectors - 1) * kWide);
    for (int64_t i = 0; i < rows; i += kRows) {
      kKernels[((std::min(kRows, rows - i) - 1) * kVectors) + vectors - 1](patch);
      patch.a.data += a_step;
      patch.c += kRows * patch.c_leading;
    }
  }
}

void MultiplyMatrices(const GemmSize& size, const Matrix& a, const Matrix& b, double* c) {
  const int64_t most_depth = DivideUp(size.k, DivideUp(size.k, kDepth));
  const int64_t b_count = most_depth * DivideUp(std::min(size.n, kBlockColumns), kWidth) * kWidth;
  const ScratchSpace scratch((b_count + (most_depth * kBlockRows)) * int64_t{sizeof(double)});
  auto* panels = reinterpret_cast<double*>(scratch.data());
  double* block = panels + b_count;
  // Packing a pays if many panels meet it, or if its columns lie far apart.
  const bool packs = size.n > 16 * kWidth || a.across > 64;
  for (int64_t j = 0; j < size.n; j += kBlockColumns) {
    const int64_t columns = std::min(kBlockColumns, size.n - j);
    for (int64_t p = 0; p < size.k; p += most_depth) {
      const int64_t depth = std::min(most_depth, size.k - p);
      Pack<kWidth>(b.From(p, j), depth, columns, panels);
      for (int64_t i = 0; i < size.m; i += kBlockRows) {
        const int64_t rows = std::min(kBlockRows, size.m - i);
        if (packs) Pack<kRows>(a.From(i, p).Turned(), depth, rows, block);
        const Matrix left = packs ? Matrix{block, 1, kRows} : a.From(i, p);
        MultiplyBlock({left, panels, depth, c + (i * size.n) + j, size.n, 0, p > 0},
                      kRows * (packs ? depth : a.down), rows, columns);
      }
    }
  }
}

// y[i] is the product of row i and x.
template <int64_t Rows>
void DotRows(const Matrix& a, const double* x, int64_t depth, double* y) {
  Wide sums[Rows][2] = {};
  int64_t p = 0;
  for (; p + (2 * kWide) <= depth; p += 2 * kWide) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < 2 * Rows; ++i) {
      const int64_t at = p + (i % 2 * kWide);
      Wide& sum = sums[i / 2][i % 2];
      sum = hn::MulAdd(Load(a.at(i / 2, 0) + at), Load(x + at), sum);
    }
  }
#pragma GCC unroll 4
  for (int64_t i = 0; i < Rows; ++i) {
    double sum = hn::GetLane(hn::SumOfLanes(Doubles(), hn::Add(sums[i][0], sums[i][1])));
    for (int64_t rest = p; rest < depth; ++rest) sum += a.at(i, 0)[rest] * x[rest];
    y[i] = sum;
  }
}

// Adds x[p] times column p to y.
template <int64_t Columns>
void AddColumns(const Matrix& a, const double* x, int64_t rows, double* __restrict y) {
#pragma omp simd
  for (int64_t i = 0; i < rows; ++i) {
    double sum = y[i];
#pragma GCC unroll 4
    for (int64_t p = 0; p < Columns; ++p) sum += a.at(0, p)[i] * x[p];
    y[i] = sum;
  }
}

// y = a x, where the elements of x are `step` apart.
void MultiplyVector(const Matrix& a, int64_t rows, int64_t depth, const double* x, int64_t step,
                    double* y) {
  const ScratchSpace scratch(step == 1 ? 0 : depth * int64_t{sizeof(double)});
  if (step != 1) {
    auto* dense = reinterpret_cast<double*>(scratch.data());
    for (int64_t p = 0; p < depth; ++p) dense[p] = x[p * step];
    x = dense;
  }
  int64_t i = 0;
  if (a.across == 1) {
    for (; i + kStreams <= rows; i += kStreams) DotRows<kStreams>(a.From(i, 0), x, depth, y + i);
    for (; i < rows; ++i) DotRows<1>(a.From(i, 0), x, depth, y + i);
  } else {
    std::fill_n(y, rows, 0);
    for (; i + kStreams <= depth; i += kStreams) AddColumns<kStreams>(a.From(0, i), x + i, rows, y);
    for (; i < depth; ++i) AddColumns<1>(a.From(0, i), x + i, rows, y);
  }
}

void MultiplyDoubles(const GemmSize& size, const GemmOperand& first, const GemmOperand& second,
                     double* c) {
  const Matrix a = MatrixOf(first);
  const Matrix b = MatrixOf(second);
  if (size.n == 1) {
    MultiplyVector(a, size.m, size.k, b.data, b.down, c);
  } else if (size.m == 1) {
    MultiplyVector(b.Turned(), size.n, size.k, a.data, a.across, c);
  } else {
    MultiplyMatrices(size, a, b, c);
  }
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(MultiplyDoubles);

void DoubleGemm(const GemmSize& size, const GemmOperand& a, const GemmOperand& b, double* c) {
  HWY_DYNAMIC_DISPATCH(MultiplyDoubles)(size, a, b, c);
}

}  // namespace partita
#endif
