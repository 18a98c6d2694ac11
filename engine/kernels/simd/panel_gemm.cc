// The inner loop holds 6 rows of c, a panel wide, in registers: 24 of AVX-512's 32, or 12 of AVX2's
// 16. A block of a stays in the second-level cache while the panels pass by, and each is fetched
// from memory while the one before it is multiplied.
#include "engine/kernels/simd/panel_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "engine/kernels/scratch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/panel_gemm.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

constexpr int64_t kRows = 6;
constexpr int64_t kVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
constexpr int64_t kWidth = kVectors * kLanes;
// Blocks of a have more rows when b is not packed beforehand, since each block then packs b again.
constexpr int64_t kPackedRows = 132;
constexpr int64_t kPackedDepth = HWY_TARGET == HWY_AVX3 ? 768 : 384;
constexpr int64_t kPackingRows = 288;
constexpr int64_t kPackingDepth = 288;
constexpr int64_t kBlockColumns = 1024;
constexpr int64_t kLine = 16;  // Floats in a cache line.
static_assert(kWidestPanel % kWidth == 0);

struct Patch {
  const float* a;
  int64_t a_leading;
  const float* b;
  int64_t b_stride;
  int64_t depth;
  float* c;
  int64_t c_leading;
  int64_t last_lanes;  // How many lanes of each row's last vector are used.
  bool adds;           // Whether to add to what an earlier block left in c.
  const float* ahead;  // What to fetch meanwhile, and how much of it for each row of b.
  int64_t ahead_step;
};

template <int64_t Rows, int64_t Vectors>
void MultiplyPatch(const Patch& patch) {
  Vector sums[Rows][Vectors];  // NOLINT(*-member-init)
  std::array<const float*, Rows> ends{};
#pragma GCC unroll 6
  for (int64_t i = 0; i < Rows; ++i) {
    // The loop counts up to 0 from the ends of the rows, and the empty asm keeps the compiler from
    // merging their addresses. A row then costs only its broadcast in each turn.
    ends[i] = patch.a + (i * patch.a_leading) + patch.depth;
    asm("" : "+r"(ends[i]));
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
      sums[i][v] = Splat(0);
      __builtin_prefetch(patch.c + (i * patch.c_leading) + (v * kLanes), 1);
    }
  }
  const float* b = patch.b;
  const float* ahead = patch.ahead;
#pragma GCC unroll 2
  for (int64_t p = -patch.depth; p < 0; ++p, b += patch.b_stride, ahead += patch.ahead_step) {
    __builtin_prefetch(ahead, 0, 2);
    Vector row[Vectors];  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) row[v] = Load(b + (v * kLanes));
#pragma GCC unroll 6
    for (int64_t i = 0; i < Rows; ++i) {
      const Vector factor = Splat(ends[i][p]);
#pragma GCC unroll 4
      for (int64_t v = 0; v < Vectors; ++v) sums[i][v] = hn::MulAdd(factor, row[v], sums[i][v]);
    }
  }
  const bool adds = patch.adds;
  const int64_t last_lanes = patch.last_lanes;
  const int64_t leading = patch.c_leading;
  float* c = patch.c;
#pragma GCC unroll 6
  for (int64_t i = 0; i < Rows; ++i, c += leading) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
      float* to = c + (v * kLanes);
      if (v + 1 < Vectors || last_lanes == kLanes) {
        Store(adds ? hn::Add(sums[i][v], Load(to)) : sums[i][v], to);
      } else {
        StoreTail(adds ? hn::Add(sums[i][v], LoadTail(to, last_lanes, 0)) : sums[i][v], to,
                  last_lanes);
      }
    }
  }
}

// With so few rows, memory is the limit, and it delivers more in several streams than in one. This
// multiplies by `Streams` whole panels at once.
template <int64_t Rows, int64_t Streams, typename Weight>
void MultiplyStreams(const GemmSize& size, const float* a, int64_t a_leading, const Weight* b,
                     float* c) {
  constexpr int64_t kAhead = 2048 / sizeof(Weight);
  constexpr int64_t kAll = Streams * kVectors;
  Vector sums[Rows][kAll] = {};
  for (int64_t p = 0; p < size.k; ++p, b += kWidth) {
#pragma GCC unroll 16
    for (int64_t v = 0; v < kAll; ++v) {
      const Weight* from = b + (v / kVectors * size.k * kWidth) + (v % kVectors * kLanes);
      if (v % kVectors * kLanes * sizeof(Weight) % 64 == 0) __builtin_prefetch(from + kAhead);
      const Vector weights = Load(from);
#pragma GCC unroll 3
      for (int64_t i = 0; i < Rows; ++i)
        sums[i][v] = hn::MulAdd(Splat(a[(i * a_leading) + p]), weights, sums[i][v]);
    }
  }
#pragma GCC unroll 32
  for (int64_t i = 0; i < Rows * kAll; ++i)
    Store(sums[i / kAll][i % kAll], c + (i / kAll * size.n) + (i % kAll * kLanes));
}

// Returns how many columns it has computed.
template <typename Weight>
int64_t MultiplyFewRows(const GemmSize& size, const float* a, int64_t a_leading, const Weight* b,
                        float* c) {
  if (size.m > 3) return 0;
  constexpr std::array kByRows = {MultiplyStreams<1, 4, Weight>, MultiplyStreams<2, 2, Weight>,
                                  MultiplyStreams<3, 2, Weight>};
  const int64_t width = (size.m == 1 ? 4 : 2) * kWidth;
  int64_t j = 0;
  for (; j + width <= size.n; j += width)
    kByRows[size.m - 1](size, a, a_leading, b + (j * size.k), c + j);
  return j;
}

template <size_t... Index>
constexpr auto PatchKernels(std::index_sequence<Index...> /*indices*/) {
  return std::array{MultiplyPatch<(Index / kVectors) + 1, (Index % kVectors) + 1>...};
}

// The size of the fewest equal pieces that are at most `most`.
int64_t EvenPiece(int64_t size, int64_t most) { return DivideUp(size, DivideUp(size, most)); }

// Rows are shared evenly, since a patch of one or two would leave the multipliers waiting. Each
// patch fetches its share of the next panel: a stretch of a packed one, or a line of every row.
void MultiplyPanel(Patch patch, int64_t rows, int64_t width, const Upcoming& next, bool packed) {
  static constexpr auto kKernels = PatchKernels(std::make_index_sequence<kRows * kVectors>());
  const int64_t vectors = DivideUp(width, kLanes);
  const int64_t patches = DivideUp(rows, kRows);
  const int64_t height = rows / patches;
  const int64_t taller = rows % patches;
  patch.last_lanes = width - ((vectors - 1) * kLanes);
  const int64_t share = std::min(DivideUp(kWidth, patches), kLine);
  for (int64_t i = 0; i < patches; ++i) {
    const bool fetches = packed ? patches > 1 : next.first != nullptr && i * kLine <= kWidth;
    patch.ahead = fetches ? next.first + (i * (packed ? share * patch.depth : kLine)) : patch.a;
    patch.ahead_step = !fetches ? 0 : packed ? share : next.stride;
    const int64_t count = height + (i < taller ? 1 : 0);
    kKernels[((count - 1) * kVectors) + vectors - 1](patch);
    patch.a += count * patch.a_leading;
    patch.c += count * patch.c_leading;
  }
}

// Copies `rows` rows of `columns` elements into as many columns, 4 by 4: a gather for each vector
// takes three times as long. Meanwhile it fetches what lies `ahead` of each row.
void Transpose(const float* from, int64_t from_leading, int64_t rows, int64_t columns, float* to,
               int64_t to_leading, int64_t ahead) {
  using Four = float __attribute__((vector_size(16)));
  const auto at = [&](int64_t i, int64_t j) { return from + (i * from_leading) + j; };
  int64_t i = 0;
  for (; i + 4 <= rows; i += 4) {
    int64_t j = 0;
    for (; j + 4 <= columns; j += 4) {
      __builtin_prefetch(at(i + (j / 4 % 4), j) + ahead, 0, 2);
      const auto row = [&](int64_t r) {
        Four four;
        std::memcpy(&four, at(i + r, j), sizeof four);
        return four;
      };
      const auto set_column = [&](int64_t c, Four four) {
        std::memcpy(to + ((j + c) * to_leading) + i, &four, sizeof four);
      };
      const Four upper_left = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
      const Four upper_right = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
      const Four lower_left = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
      const Four lower_right = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
      set_column(0, __builtin_shufflevector(upper_left, lower_left, 0, 1, 4, 5));
      set_column(1, __builtin_shufflevector(upper_left, lower_left, 2, 3, 6, 7));
      set_column(2, __builtin_shufflevector(upper_right, lower_right, 0, 1, 4, 5));
      set_column(3, __builtin_shufflevector(upper_right, lower_right, 2, 3, 6, 7));
    }
    for (; j < columns; ++j) {
      for (int64_t r = i; r < i + 4; ++r) to[(j * to_leading) + r] = *at(r, j);
    }
  }
  for (; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) to[(j * to_leading) + i] = *at(i, j);
  }
}

// These two compute columns `first` to `end` of a block of rows, which `block` points at.
void MultiplyPacked(const GemmSize& size, const Patch& block, const float* b, int64_t first,
                    int64_t end) {
  const int64_t step = EvenPiece(size.k, kPackedDepth);
  const auto panel = [&](int64_t row, int64_t column) {
    return b + (column * size.k) + (row * std::min(kWidth, size.n - column));
  };
  for (int64_t p = 0; p < size.k; p += step) {
    for (int64_t j = first; j < end; j += kWidth) {
      const int64_t width = std::min(kWidth, size.n - j);
      // After the last panel, the likeliest next call is for the columns that follow.
      const float* next = j + kWidth < end    ? panel(p, j + kWidth)
                          : p + step < size.k ? panel(p + step, first)
                                              : panel(0, end);
      MultiplyPanel({block.a + p, block.a_leading, panel(p, j), width, std::min(step, size.k - p),
                     block.c + j, size.n, 0, p > 0},
                    size.m, width, {next}, /*packed=*/true);
    }
  }
}

void PackAndMultiply(const GemmSize& size, const Patch& block, bool transposed, const Panels& b,
                     int64_t first, int64_t end) {
  const int64_t step = EvenPiece(size.k / b.unit, kPackingDepth / b.unit) * b.unit;
  const ScratchSpace scratch(step * kWidth * int64_t{sizeof(float)});
  const ScratchSpace rows(transposed ? size.m * (step + kLine) * int64_t{sizeof(float)} : 0);
  for (int64_t p = 0; p < size.k; p += step) {
    const int64_t depth = std::min(step, size.k - p);
    const float* a = transposed ? rows.floats() : block.a + p;
    const int64_t leading = transposed ? step + kLine : block.a_leading;
    if (transposed) {
      Transpose(block.a + (p * block.a_leading), block.a_leading, depth, size.m, rows.floats(),
                leading, 8 * block.a_leading);
    }
    for (int64_t j = first, stride = 0; j < end; j += stride) {
      stride = EvenPiece(DivideUp(end - j, kLanes), kVectors) * kLanes;
      const int64_t width = std::min(stride, end - j);
      const Upcoming next = b.pack({p, depth, j, width, stride, scratch.floats()});
      MultiplyPanel({a, leading, scratch.floats(), stride, depth, block.c + j, size.n, 0, p > 0},
                    size.m, width, next, /*packed=*/false);
    }
  }
}

// The first `done` columns are left out.
void MultiplyFrom(int64_t done, const GemmSize& size, const float* a, int64_t a_leading,
                  const Panels& b, float* c, bool transposed) {
  const int64_t rows = EvenPiece(size.m, b.packed != nullptr ? kPackedRows : kPackingRows);
  // With few rows all of a stays cached, and the panels are read in the order of their memory.
  const int64_t columns = b.packed != nullptr && size.m <= 8 * kRows ? kWidth : kBlockColumns;
  for (int64_t i = 0; i < size.m; i += rows) {
    const GemmSize part = {std::min(rows, size.m - i), size.k, size.n};
    const Patch block = {
        .a = a + (transposed ? i : i * a_leading), .a_leading = a_leading, .c = c + (i * size.n)};
    for (int64_t j = done; j < size.n; j += columns) {
      if (b.packed != nullptr) {
        MultiplyPacked(part, block, b.packed, j, std::min(j + columns, size.n));
      } else {
        PackAndMultiply(part, block, transposed, b, j, std::min(j + columns, size.n));
      }
    }
  }
}

void Multiply(const GemmSize& size, const float* a, int64_t a_leading, const Panels& b, float* c,
              bool transposed) {
  const int64_t done = b.packed != nullptr ? MultiplyFewRows(size, a, a_leading, b.packed, c) : 0;
  MultiplyFrom(done, size, a, a_leading, b, c, transposed);
}

// The lanes past a narrow last panel get the next row's weights, and their results are dropped.
template <typename Half>
Upcoming WidenPanel(const GemmSize& size, const Half* b, const Panel& panel) {
  constexpr int64_t kAhead = 1024;
  for (int64_t j = 0; j < panel.stride; j += kLanes) {
    const int64_t column = panel.column + j;
    const int64_t start = column / kWidth * kWidth;
    const int64_t width = std::min(kWidth, size.n - start);
    const Half* from = b + (start * size.k) + (panel.row * width) + (column - start);
    float* to = panel.to + j;
    for (int64_t p = 0; p < panel.depth; ++p, from += width, to += panel.stride) {
      __builtin_prefetch(from + kAhead);
      Store(Load(from), to);
    }
  }
  const int64_t next = panel.column + panel.stride;
  return {reinterpret_cast<const float*>(b + (next * size.k) + (panel.row * kWidth)), kWidth / 2};
}

template <typename Half>
void MultiplyHalvesOf(const GemmSize& size, const float* a, int64_t a_leading, const Half* b,
                      float* c) {
  const auto widen = [&](const Panel& panel) { return WidenPanel(size, b, panel); };
  MultiplyFrom(MultiplyFewRows(size, a, a_leading, b, c), size, a, a_leading, {nullptr, widen}, c,
               false);
}

void MultiplyHalves(const GemmSize& size, const float* a, int64_t a_leading, DType dtype,
                    const std::byte* b, float* c) {
  if (dtype == DType::kFloat16) {
    MultiplyHalvesOf(size, a, a_leading, reinterpret_cast<const Float16*>(b), c);
  } else {
    MultiplyHalvesOf(size, a, a_leading, reinterpret_cast<const BFloat16*>(b), c);
  }
}

Upcoming PackRows(const float* b, int64_t leading, const Panel& panel) {
  b += (panel.row * leading) + panel.column;
  float* to = panel.to;
  const int64_t width = panel.width;
  for (int64_t p = 0; p < panel.depth; ++p, b += leading) {
    for (int64_t j = 0; j < width; j += kLanes, to += kLanes) {
      Store(j + kLanes <= width ? Load(b + j) : LoadTail(b + j, width - j, 0), to);
    }
  }
  return {b - (panel.depth * leading) + width, leading};
}

Upcoming PackColumns(const float* b, int64_t leading, const Panel& panel) {
  Transpose(b + (panel.column * leading) + panel.row, leading, panel.width, panel.depth, panel.to,
            panel.stride, panel.width * leading);
  for (int64_t p = 0; p < panel.depth && panel.width < panel.stride; ++p)
    std::fill_n(panel.to + (p * panel.stride) + panel.width, panel.stride - panel.width, 0.0F);
  return {};
}

int64_t PanelWidth() { return kWidth; }

int64_t CountLanes() { return kLanes; }

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(CountLanes);
HWY_EXPORT(Multiply);
HWY_EXPORT(MultiplyHalves);
HWY_EXPORT(PackRows);
HWY_EXPORT(PackColumns);
HWY_EXPORT(PanelWidth);

namespace {

// Calls `visit` with each part of the `box` that lies in one panel, and with its place there.
void ForEachPanel(const View& values, const Box& box, const Shape& shape, std::byte* packed,
                  void (*visit)(const View& part, const View& panel)) {
  const int64_t full = FloatsInPanel();
  for (int64_t j = box.offset[1] / full * full; j < box.offset[1] + box.shape[1]; j += full) {
    const Box panel = {{0, j}, {shape[0], std::min(full, shape[1] - j)}};
    const Box shared = Intersect(panel, box);
    const View to = {values.dtype, packed, {panel.shape, {panel.shape[1], 1}, j * shape[0]}};
    visit(Crop(values, Relative(shared, box)), Crop(to, Relative(shared, panel)));
  }
}

}  // namespace

void PanelGemm(const GemmSize& size, const float* a, int64_t a_leading, const Panels& b, float* c,
               bool transposed) {
  HWY_DYNAMIC_DISPATCH(Multiply)(size, a, a_leading, b, c, transposed);
}

void PackedGemm(const GemmSize& size, const float* a, int64_t a_leading, DType dtype,
                const std::byte* packed, float* c) {
  if (IsHalf(dtype)) {
    HWY_DYNAMIC_DISPATCH(MultiplyHalves)(size, a, a_leading, dtype, packed, c);
  } else {
    PanelGemm(size, a, a_leading, {reinterpret_cast<const float*>(packed)}, c);
  }
}

Panels PanelsOf(const GemmOperand& b) {
  const auto* data = reinterpret_cast<const float*>(b.data);
  const int64_t leading = b.leading;
  if (b.transposed) {
    return {nullptr, [=](const Panel& panel) {
              return HWY_DYNAMIC_DISPATCH(PackColumns)(data, leading, panel);
            }};
  }
  return {nullptr,
          [=](const Panel& panel) { return HWY_DYNAMIC_DISPATCH(PackRows)(data, leading, panel); }};
}

void PackInto(const View& values, const Box& box, const Shape& shape, std::byte* packed) {
  ForEachPanel(values, box, shape, packed, Copy);
}

void UnpackInto(std::byte* packed, const Box& box, const Shape& shape, const View& values) {
  ForEachPanel(values, box, shape, packed,
               [](const View& part, const View& panel) { Copy(panel, part); });
}

int64_t FloatsInPanel() { return HWY_DYNAMIC_DISPATCH(PanelWidth)(); }

int64_t FloatsInVector() { return HWY_DYNAMIC_DISPATCH(CountLanes)(); }

}  // namespace partita
#endif
