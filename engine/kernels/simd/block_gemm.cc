// One row is bound by memory, so its weights are decoded in registers. More rows share the work of
// decoding: a panel of weights is expanded once, to floats or to bytes, and stays in the
// first-level cache while the rows pass by.
#include "engine/kernels/simd/block_gemm.h"

#include <algorithm>
#include <array>

#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "engine/kernels/simd/strips.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/block_gemm.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/group_dot-inl.h"
#include "engine/kernels/simd/group_reader-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

// Portable code is not worth the time that compiling it unrolled would take.
template <typename Codec>
constexpr int kUnrolledGroups =
    PARTITA_MULTIPLIES_PAIRS || HWY_ARCH_ARM_A64 ? GroupReader<Codec>::kGroups : 1;

// Memory delivers more in two streams than in one, so a row takes both halves of the strips at
// once. `add(total, strip, group)` returns the total with that group's product. So many
// groups are unrolled, which makes their places within a block constants.
template <int Unrolled, typename AddGroup>
HWY_INLINE void InTwoStreams(int64_t columns, int64_t groups, float* c, const AddGroup& add) {
  const int64_t strips = DivideUp(columns, kLanes);
  const int64_t half = DivideUp(strips, 2);
  for (int64_t strip = 0; strip < half; ++strip) {
    const int64_t other = std::min(strip + half, strips - 1);
    Vector first = Splat(0);
    Vector second = Splat(0);
    for (int64_t block = 0; block < groups / Unrolled; ++block) {
#pragma GCC unroll 16
      for (int g = 0; g < Unrolled; ++g) {
        first = add(first, strip, (block * Unrolled) + g);
        second = add(second, other, (block * Unrolled) + g);
      }
    }
    StoreUpTo(first, c + (strip * kLanes), columns - (strip * kLanes));
    StoreUpTo(second, c + (other * kLanes), columns - (other * kLanes));
  }
}

template <typename Codec>
struct FloatRow {
  GroupReader<Codec> b;
  const float* a;
  const float* sums;  // Of each group of a.

  HWY_INLINE Vector operator()(Vector total, int64_t strip, int64_t g) const {
    const StripBlock block = b.Fetch(strip, g);
    const float* x = a + (g * Codec::kGroup);
    Vector dots[4] = {};
#pragma GCC unroll 8
    for (int i = 0; i < b.kQuads; ++i) {
      const Words quad = b.Quad(block, g, i);
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j)
        dots[j] = hn::MulAdd(ByteOf(quad, j), Splat(x[(4 * i) + j]), dots[j]);
    }
    const Line line = b.LineOf(block, strip, g);
    const Vector dot = hn::Add(hn::Add(dots[0], dots[1]), hn::Add(dots[2], dots[3]));
    return hn::Add(total, hn::MulAdd(dot, line.slope, hn::Mul(line.intercept, Splat(sums[g]))));
  }
};

template <typename Codec>
void MultiplyFloats(const GemmSize& size, const float* a, int64_t a_leading,
                    const BlockMatrix& matrix, float* c) {
  const GroupReader<Codec> b(matrix, size.k);
  if (size.m > 1) {
    const auto decode = [&](const Panel& panel) {
      for (int64_t j = 0; j < panel.stride; j += kLanes)
        DecodeStrip(b, (panel.column + j) / kLanes, panel.row, panel.depth, panel.to + j,
                    panel.stride);
      return Upcoming();
    };
    PanelGemm(size, a, a_leading, {.pack = decode, .unit = Codec::kGroup}, c);
    return;
  }
  const ScratchSpace sums(b.groups() * int64_t{sizeof(float)});
  for (int64_t g = 0; g < b.groups(); ++g) {
    Vector sum = Splat(0);
    for (int i = 0; i < Codec::kGroup; i += kLanes)
      sum = hn::Add(sum, Load(a + (g * Codec::kGroup) + i));
    sums.floats()[g] = hn::GetLane(hn::SumOfLanes(Floats(), sum));
  }
  InTwoStreams<1>(size.n, b.groups(), c, FloatRow<Codec>{b, a, sums.floats()});
}

template <typename Codec, Dot Way>
struct RoundedRow {
  GroupReader<Codec> b;
  const RoundedGroup<Codec::kGroup>* a;

  HWY_INLINE Vector operator()(Vector total, int64_t strip, int64_t g) const {
    const StripBlock block = b.Fetch(strip, g);
    GroupDot<Way, Codec::kBits> dot;
#pragma GCC unroll 8
    for (int i = 0; i < b.kQuads; ++i)
      dot.Add(i, b.Quad(block, g, i), SplatWord(&a[g].integers[4 * i]));
    return AddGroup(total, dot, AsTaken<decltype(dot)>(b.LineOf(block, strip, g)), a[g]);
  }
};

// A patch is a few rows times a panel of two strips.
constexpr int kPatchRows = 4;
constexpr int kPanelStrips = 2;
constexpr int64_t kPanelDepth = 1024;

template <int Group>
struct ExpandedGroup {  // NOLINT(*-member-init): it lies in scratch memory.
  Words quads[Group / 4][kPanelStrips];
  Line lines[kPanelStrips];
};

template <int Group>
struct RoundedPatch {
  const RoundedGroup<Group>* a;
  int64_t a_leading;
  const ExpandedGroup<Group>* b;
  int64_t groups;
  float* totals;           // A panel wide for each row.
  const std::byte* ahead;  // What to fetch meanwhile,
  int64_t ahead_step;      // and how many bytes of it with each group.
};

template <Dot Way, int Bits, int Group, int Rows>
HWY_NOINLINE void MultiplyRounded(const RoundedPatch<Group> patch) {
  for (int64_t g = 0; g < patch.groups; ++g) {
    const ExpandedGroup<Group>& b = patch.b[g];
    for (int64_t at = 0; at < patch.ahead_step; at += kLineBytes)
      __builtin_prefetch(patch.ahead + (g * patch.ahead_step) + at, 0, 2);
    GroupDot<Way, Bits> dots[Rows][kPanelStrips];
#pragma GCC unroll 8
    for (int i = 0; i < Group / 4; ++i) {
#pragma GCC unroll 4
      for (int r = 0; r < Rows; ++r) {
        const Words x = SplatWord(&patch.a[(r * patch.a_leading) + g].integers[4 * i]);
#pragma GCC unroll 2
        for (int s = 0; s < kPanelStrips; ++s) dots[r][s].Add(i, b.quads[i][s], x);
      }
    }
#pragma GCC unroll 8
    for (int v = 0; v < Rows * kPanelStrips; ++v) {
      const int r = v / kPanelStrips;
      const int s = v % kPanelStrips;
      float* total = patch.totals + (v * kLanes);
      Store(AddGroup(Load(total), dots[r][s], b.lines[s], patch.a[(r * patch.a_leading) + g]),
            total);
    }
  }
}

template <typename Codec, Dot Way>
void ExpandPanel(const GroupReader<Codec>& b, const std::array<int64_t, kPanelStrips>& strips,
                 int64_t first, int64_t groups, ExpandedGroup<Codec::kGroup>* to) {
  constexpr int kUnrolled = kUnrolledGroups<Codec>;
  for (int s = 0; s < kPanelStrips; ++s) {
    for (int64_t start = 0; start < groups; start += kUnrolled) {
#pragma GCC unroll 16
      for (int g = 0; g < kUnrolled; ++g) {
        const int64_t group = ((first + start) / kUnrolled * kUnrolled) + g;
        const StripBlock block = b.BlockOf(strips[s], group);
#pragma GCC unroll 8
        for (int i = 0; i < b.kQuads; ++i) to[start + g].quads[i][s] = b.Quad(block, group, i);
        to[start + g].lines[s] =
            AsTaken<GroupDot<Way, Codec::kBits>>(b.LineOf(block, strips[s], group));
      }
    }
  }
}

template <typename Codec, Dot Way>
void MultiplyRoundedRows(const GemmSize& size, const RoundedGroup<Codec::kGroup>* a,
                         const GroupReader<Codec>& b, float* c) {
  constexpr int kGroup = Codec::kGroup;
  constexpr int kBits = std::max(Codec::kBits, 4);
  constexpr std::array kByRows = {
      MultiplyRounded<Way, kBits, kGroup, 1>, MultiplyRounded<Way, kBits, kGroup, 2>,
      MultiplyRounded<Way, kBits, kGroup, 3>, MultiplyRounded<Way, kBits, kGroup, 4>};
  constexpr int64_t kWide = kPanelStrips * kLanes;
  constexpr int64_t kStep = kPanelDepth / kGroup;
  const ScratchSpace panel(kStep * int64_t{sizeof(ExpandedGroup<kGroup>)});
  const ScratchSpace totals(size.m * kWide * int64_t{sizeof(float)});
  auto* expanded = reinterpret_cast<ExpandedGroup<kGroup>*>(panel.data());
  for (int64_t j = 0; j < size.n; j += kWide) {
    std::fill_n(totals.floats(), size.m * kWide, 0.0F);
    // Each patch fetches its share of the next panel.
    const std::span<const std::byte> next = b.Strips((j + kWide) / kLanes, kPanelStrips);
    const std::byte* ahead = next.data();
    const int64_t share = DivideUp(std::ssize(next), b.groups() * DivideUp(size.m, kPatchRows));
    for (int64_t g = 0; g < b.groups(); g += kStep) {
      const int64_t groups = std::min(kStep, b.groups() - g);
      ExpandPanel<Codec, Way>(b, {j / kLanes, std::min(j + kLanes, size.n - 1) / kLanes}, g, groups,
                              expanded);
      for (int64_t i = 0; i < size.m; i += kPatchRows, ahead += groups * share) {
        kByRows[std::min<int64_t>(kPatchRows, size.m - i) - 1](
            {a + (i * b.groups()) + g, b.groups(), expanded, groups, totals.floats() + (i * kWide),
             ahead, share});
      }
    }
    for (int64_t i = 0; i < size.m; ++i) {
      for (int64_t v = 0; v < kWide; v += kLanes)
        StoreUpTo(Load(totals.floats() + (i * kWide) + v), c + (i * size.n) + j + v,
                  size.n - j - v);
    }
  }
}

template <typename Codec, Dot Way>
void RoundAndMultiply(const GemmSize& size, const float* a, int64_t a_leading,
                      const BlockMatrix& matrix, float* c) {
  using Rounded = RoundedGroup<Codec::kGroup>;
  constexpr int64_t kMostRows = 256;
  const GroupReader<Codec> b(matrix, size.k);
  const int64_t step = RoundUp(DivideUp(size.m, DivideUp(size.m, kMostRows)), kPatchRows);
  const ScratchSpace scratch(std::min(step, size.m) * b.groups() * int64_t{sizeof(Rounded)});
  auto* rounded = reinterpret_cast<Rounded*>(scratch.data());
  for (int64_t first = 0; first < size.m; first += step, c += step * size.n) {
    const int64_t rows = std::min(step, size.m - first);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t g = 0; g < b.groups(); ++g)
        Round(a + ((first + i) * a_leading) + (g * Codec::kGroup), rounded[(i * b.groups()) + g]);
    }
    if (rows == 1) {
      InTwoStreams<kUnrolledGroups<Codec>>(size.n, b.groups(), c,
                                           RoundedRow<Codec, Way>{b, rounded});
    } else {
      MultiplyRoundedRows<Codec, Way>({rows, size.k, size.n}, rounded, b, c);
    }
  }
}

void MultiplyBlocks(const GemmSize& size, const float* a, int64_t a_leading, const BlockMatrix& b,
                    float* c, bool rounds) {
  const auto multiply = VisitCodec(*b.format, b.block, [=]<typename Codec>(Codec /*codec*/) {
    return !rounds      ? MultiplyFloats<Codec>
           : UsesVnni() ? RoundAndMultiply<Codec, kDotWithVnni>
                        : RoundAndMultiply<Codec, kDotWithoutVnni>;
  });
  multiply(size, a, a_leading, b, c);
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(MultiplyBlocks);

void BlockGemm(const GemmSize& size, const float* a, int64_t a_leading, const BlockMatrix& b,
               float* c, bool rounds) {
  HWY_DYNAMIC_DISPATCH(MultiplyBlocks)(size, a, a_leading, b, c, rounds);
}

}  // namespace partita
#endif
