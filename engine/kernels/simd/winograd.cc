// A "square" is 2 x 2 outputs, and reads 4 x 4 inputs. Those inputs and each filter are transformed
// to 16 points. Each point is then one matrix product, of filters x channels by channels x squares,
// and the 16 results of a square are transformed back. The filters are transformed in each call, so
// they stay as small as they are in the file.
#include "engine/kernels/simd/winograd.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "graph/define/sliding.h"

#ifndef PARTITA_WINOGRAD_RUNS_
#define PARTITA_WINOGRAD_RUNS_
namespace partita {
namespace {

// Neighbouring squares of one row, at most a vector of them.
struct SquareRun {
  int64_t count;
  int64_t source;  // Of its first input, within the first channel. That may be padding.
  Span rows;       // Which of its 4 rows of inputs are not padding,
  Span columns;    // and which of their elements.
  int64_t target;  // Of its first output, within the first filter.
  int64_t height;  // Of its outputs. At an edge, a square may lack a row or a column.
  int64_t width;
};

struct WinogradLoops {
  int64_t filters;
  int64_t channels;
  Window x;
  int64_t extent;  // Of x.
  Shape y_strides;
  std::vector<SquareRun> runs;
};

}  // namespace
}  // namespace partita
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

constexpr int64_t kPoints = 16;
constexpr int64_t kBlockSquares = 96;
constexpr int64_t kBlockWeights = int64_t{1} << 15;  // Filters times channels.

// 16 matrices of one size. A line between them keeps their elements out of one set of the cache.
struct Points {
  Points(int64_t rows, int64_t columns)
      : leading(columns),
        apart(RoundUp(rows * columns, 1024) + 16),
        memory(kPoints * apart * int64_t{sizeof(float)}) {}

  float* at(int64_t point) const { return memory.floats() + (point * apart); }

  int64_t leading;
  int64_t apart;
  ScratchSpace memory;
};

struct Four {
  Vector of[4];
};

HWY_INLINE Four OfFilter(Vector a, Vector b, Vector c) {
  const Vector ends = hn::Mul(hn::Add(a, c), Splat(0.5));
  return {a, hn::MulAdd(b, Splat(0.5), ends), hn::MulAdd(b, Splat(-0.5), ends), c};
}

HWY_INLINE Four OfInputs(Vector a, Vector b, Vector c, Vector d) {
  return {hn::Sub(a, c), hn::Add(b, c), hn::Sub(c, b), hn::Sub(b, d)};
}

// The first or the second output of four results.
HWY_INLINE Vector OutputOf(int which, Vector a, Vector b, Vector c, Vector d) {
  return which == 0 ? hn::Add(hn::Add(a, b), c) : hn::Sub(hn::Sub(b, c), d);
}

void TransformFilters(const float* w, int64_t filters, int64_t channels, const Points& to) {
  const int64_t stride = RoundUp(channels, kLanes);
  const ScratchSpace by_taps(9 * stride * int64_t{sizeof(float)});
  const int64_t apart = to.apart;
  for (int64_t f = 0; f < filters; ++f, w += 9 * channels) {
    PanelsOf({reinterpret_cast<const std::byte*>(w), 9, true})
        .pack({0, 9, 0, channels, stride, by_taps.floats()});
    for (int64_t c = 0; c < channels; c += kLanes) {
      const float* tap = by_taps.floats() + c;
      float* point = to.at(0) + (f * to.leading) + c;
      Four columns[3];  // NOLINT(*-member-init)
#pragma GCC unroll 3
      for (int j = 0; j < 3; ++j)
        columns[j] = OfFilter(Load(tap + (j * stride)), Load(tap + ((3 + j) * stride)),
                              Load(tap + ((6 + j) * stride)));
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        const Four row = OfFilter(columns[0].of[i], columns[1].of[i], columns[2].of[i]);
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j, point += apart) Store(row.of[j], point);
      }
    }
  }
}

constexpr int64_t kRunInputs = (2 * kLanes) + 2;  // In a row.

// `x` is at the run's first input. Lanes that are padding are read, and then cleared.
HWY_INLINE void TransformRun(const float* x, int64_t leading, const SquareRun& run, float* to,
                             int64_t apart) {
  const hn::RebindToSigned<Floats> ints;
  const Words even = 2 * As<Words>(hn::Iota(ints, 0));
  Four rows[4];  // NOLINT(*-member-init)
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i, x += leading) {
    if (i < run.rows.start || i >= run.rows.end) {
      rows[i] = {Splat(0), Splat(0), Splat(0), Splat(0)};
      continue;
    }
    Four inputs = {EverySecond<0>(Load(x), Load(x + kLanes)),
                   EverySecond<1>(Load(x), Load(x + kLanes)),
                   EverySecond<0>(Load(x + 2), Load(x + 2 + kLanes)),
                   EverySecond<1>(Load(x + 2), Load(x + 2 + kLanes))};
#pragma GCC unroll 4
    for (int j = 0; j < 4; ++j) {
      const Words held = (even + j >= static_cast<int32_t>(run.columns.start)) &
                         (even + j < static_cast<int32_t>(run.columns.end));
      inputs.of[j] = As<Vector>(As<Words>(inputs.of[j]) & held);
    }
    rows[i] = OfInputs(inputs.of[0], inputs.of[1], inputs.of[2], inputs.of[3]);
  }
#pragma GCC unroll 4
  for (int j = 0; j < 4; ++j) {
    const Four column = OfInputs(rows[0].of[j], rows[1].of[j], rows[2].of[j], rows[3].of[j]);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) Store(column.of[i], to + (((4 * i) + j) * apart));
  }
}

// Each run writes whole vectors, and the next overwrites what is too much.
void TransformInputs(const WinogradLoops& loops, std::span<const SquareRun> runs, const float* x,
                     const Points& to) {
  const int64_t leading = loops.x.strides[2];
  for (int64_t c = 0; c < loops.channels; ++c) {
    float* point = to.at(0) + (c * to.leading);
    for (const SquareRun& run : runs) {
      const int64_t first = (c * loops.x.strides[1]) + run.source;
      // NOLINTNEXTLINE(*-member-init): what is not copied is padding.
      std::array<float, 4 * kRunInputs> copy;
      const bool outside = first + (run.rows.start * leading) < 0 ||
                           first + ((run.rows.end - 1) * leading) + kRunInputs > loops.extent;
      for (int64_t i = run.rows.start; outside && i < run.rows.end; ++i)
        std::copy_n(x + first + (i * leading) + run.columns.start, run.columns.size(),
                    &copy[(i * kRunInputs) + run.columns.start]);
      TransformRun(outside ? copy.data() : x + first, outside ? kRunInputs : leading, run, point,
                   to.apart);
      point += run.count;
    }
  }
}

void TransformResults(const WinogradLoops& loops, std::span<const SquareRun> runs,
                      const Points& from, int64_t filters, int64_t squares, float* y) {
  const int64_t apart = from.apart;
  for (int64_t f = 0; f < filters; ++f, y += loops.y_strides[1]) {
    const float* point = from.at(0) + (f * squares);
    for (const SquareRun& run : runs) {
#pragma GCC unroll 2
      for (int i = 0; i < 2; ++i) {
        Four row;  // NOLINT(*-member-init)
#pragma GCC unroll 4
        for (int j = 0; j < 4; ++j) {
          const float* m = point + (j * apart);
          row.of[j] = OutputOf(i, Load(m), Load(m + (4 * apart)), Load(m + (8 * apart)),
                               Load(m + (12 * apart)));
        }
        const Vector left = OutputOf(0, row.of[0], row.of[1], row.of[2], row.of[3]);
        const Vector right = OutputOf(1, row.of[0], row.of[1], row.of[2], row.of[3]);
        float* to = y + run.target + (i * loops.y_strides[2]);
        const int64_t width = i < run.height ? run.width : 0;
        StoreUpTo(InTurns<0>(left, right), to, width);
        StoreUpTo(InTurns<1>(left, right), to + kLanes, width - kLanes);
      }
      point += run.count;
    }
  }
}

void Convolve(const WinogradLoops& loops, const float* x, const float* w, float* y) {
  const int64_t channels = loops.channels;
  const int64_t most = std::clamp<int64_t>(kBlockWeights / channels, 60, 132);
  const int64_t step = RoundUp(DivideUp(loops.filters, DivideUp(loops.filters, most)), 6);
  const Points weights(step, RoundUp(channels, kLanes) + kLanes);
  const Points inputs(channels, kBlockSquares + kLanes);
  const Points results(step + 1, kBlockSquares);
  bool transformed = false;  // The inputs are one block, and that is there already.
  for (int64_t f = 0; f < loops.filters; f += step) {
    const int64_t filters = std::min(step, loops.filters - f);
    TransformFilters(w + (f * channels * 9), filters, channels, weights);
    for (auto first = loops.runs.begin(), end = first; first != loops.runs.end(); first = end) {
      int64_t squares = 0;
      while (end != loops.runs.end() && squares + end->count <= kBlockSquares)
        squares += (end++)->count;
      if (!transformed) TransformInputs(loops, {first, end}, x, inputs);
      transformed = end - first == std::ssize(loops.runs);
      for (int64_t p = 0; p < kPoints; ++p) {
        PanelGemm({filters, channels, squares}, weights.at(p), weights.leading,
                  PanelsOf({reinterpret_cast<const std::byte*>(inputs.at(p)), inputs.leading}),
                  results.at(p));
      }
      TransformResults(loops, {first, end}, results, filters, squares,
                       y + (f * loops.y_strides[1]));
    }
  }
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {
namespace {

HWY_EXPORT(Convolve);

std::vector<SquareRun> RunsOf(const Operand& x, const Operand& y,
                              const std::vector<Sliding>& slidings) {
  const int64_t lanes = FloatsInVector();
  const Shape& shape = y.box.shape;
  // Where an output's window starts in the shard, and which of `count` inputs from there it has.
  const auto start = [&](size_t d, int64_t position) {
    return y.box.offset[d] + position - slidings[d - 2].before - x.box.offset[d];
  };
  const auto held = [&](size_t d, int64_t position, int64_t count) {
    return Span{std::clamp<int64_t>(-start(d, position), 0, count),
                std::clamp<int64_t>(x.box.shape[d] - start(d, position), 0, count)};
  };
  std::vector<SquareRun> runs;
  for (int64_t n = 0; n < shape[0]; ++n) {
    for (int64_t i = 0; i < shape[2]; i += 2) {
      for (int64_t j = 0; j < shape[3]; j += 2 * lanes) {
        const int64_t height = std::min<int64_t>(2, shape[2] - i);
        const int64_t width = std::min(2 * lanes, shape[3] - j);
        runs.push_back({DivideUp(width, 2),
                        (n * x.strides[0]) + (start(2, i) * x.strides[2]) + start(3, j),
                        held(2, i, height + 2), held(3, j, width + 2),
                        (n * y.strides[0]) + (i * y.strides[2]) + j, height, width});
      }
    }
  }
  return runs;
}

}  // namespace

Kernel MakeWinogradKernel(const KernelSpec& spec) {
  const Operand& x = spec.inputs[0];
  const Operand& w = spec.inputs[1];
  const Operand& y = spec.outputs[0];
  if (!SuitsWinograd({x.whole.dtype, w.box.shape}, y.box.shape, spec.attributes) ||
      !IsDense(w.window()) || x.strides[3] != 1 || ExtentOf(x.window()) == 0) {
    return nullptr;
  }
  const WinogradLoops loops = {
      y.box.shape[1], x.box.shape[1],
      x.window(),     ExtentOf(x.window()),
      y.strides,      RunsOf(x, y, SlidingsOf(Spatial(x.whole.shape), {3, 3}, spec.attributes))};
  return [=](Pointers data, const KernelContext& /*context*/) {
    HWY_DYNAMIC_DISPATCH(Convolve)(loops, reinterpret_cast<const float*>(data[0]),
                                   reinterpret_cast<const float*>(data[1]),
                                   reinterpret_cast<float*>(data[2]));
  };
}

}  // namespace partita
#endif
