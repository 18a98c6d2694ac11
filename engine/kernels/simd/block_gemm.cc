// One row is bound by memory, so its weights are decoded in registers. More rows share the work of
// decoding: a panel of weights is expanded once, to floats or to bytes, and stays in the
// first-level cache while the rows pass by.
#include "engine/kernels/simd/block_gemm.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "engine/kernels/simd/strips.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/block_gemm.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/group_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

constexpr int64_t kAheadBytes = 2048;
constexpr int64_t kLineBytes = 64;

// Reads a matrix's strips a group at a time. Groups are counted along the whole depth.
template <typename Codec>
class GroupReader {
 public:
  static constexpr int kGroups = Codec::kWeights / Codec::kGroup;  // In a block.
  static constexpr int kQuads = Codec::kGroup / 4;

  GroupReader(const BlockMatrix& b, int64_t depth)
      : strips_(b.strips), scales_(b.scales), blocks_(depth / Codec::kWeights) {}

  int64_t groups() const { return blocks_ * kGroups; }

  // The group's block. Meanwhile it fetches a group's worth of what lies ahead.
  HWY_INLINE StripBlock Fetch(int64_t strip, int64_t group) const {
    constexpr int64_t kShare = DivideUp(Codec::kBytes * kLanes, kGroups);
    const std::byte* start =
        strips_ + (((strip * blocks_) + (group / kGroups)) * Codec::kBytes * kLanes);
#pragma GCC unroll 9
    for (int64_t at = 0; at < kShare; at += kLineBytes)
      __builtin_prefetch(start + kAheadBytes + (group % kGroups * kShare) + at);
    return {start};
  }

  HWY_INLINE static Words Quad(StripBlock block, uint64_t group, int i) {
    return Codec::Quad(block, static_cast<int>(group % kGroups), i);
  }

  HWY_INLINE Line LineOf(StripBlock block, int64_t strip, uint64_t group) const {
    if constexpr (Codec::kHasScales) {
      return Codec::LineOf(block, static_cast<int>(group % kGroups));
    } else {
      const auto index = static_cast<int64_t>((group * Codec::kGroup) >> scales_.shift);
      const int64_t at = ((strip * scales_.count) + index) * kLanes;
      __builtin_prefetch(scales_.scales + (at * (scales_.halves ? 2 : 4)) + (kAheadBytes / 4));
      return Through(scales_.halves ? Load(reinterpret_cast<const Float16*>(scales_.scales) + at)
                                    : Load(reinterpret_cast<const float*>(scales_.scales) + at),
                     Zero(strip, index, at));
    }
  }

 private:
  HWY_INLINE Vector Zero(int64_t strip, int64_t index, int64_t at) const {
    if (scales_.zeros == nullptr) return Splat(1 << (Codec::kBits - 1));
    if (scales_.zero_bytes == 0) return Load(reinterpret_cast<const float*>(scales_.zeros) + at);
    const int64_t bit = (scales_.skipped + index) * Codec::kBits;
    const Words bytes = LoadWidened(reinterpret_cast<const uint8_t*>(scales_.zeros) +
                                    (((strip * scales_.zero_bytes) + (bit >> 3)) * kLanes));
    return ToFloats((bytes >> static_cast<int>(bit & 7)) & ((1 << Codec::kBits) - 1));
  }

  const std::byte* strips_;
  BlockScales scales_;
  int64_t blocks_;
};

HWY_INLINE Vector ByteOf(Words quad, int j) {
  using Unsigned = uint32_t __attribute__((vector_size(kVectorBytes)));
  return ToFloats(As<Words>((As<Unsigned>(quad) >> (8 * j)) & 0xFF));
}

// Writes `depth` weights of a strip's columns as floats, a vector for each.
template <typename Codec>
void DecodeStrip(const GroupReader<Codec>& b, int64_t strip, int64_t first, int64_t depth,
                 float* to, int64_t stride) {
  for (int64_t g = first / Codec::kGroup; g < (first + depth) / Codec::kGroup; ++g) {
    const StripBlock block = b.Fetch(strip, g);
    const Line line = b.LineOf(block, strip, g);
#pragma GCC unroll 8
    for (int i = 0; i < b.kQuads; ++i) {
      const Words quad = b.Quad(block, g, i);
#pragma GCC unroll 4
      for (int j = 0; j < 4; ++j, to += stride)
        Store(hn::MulAdd(ByteOf(quad, j), line.slope, line.intercept), to);
    }
  }
}

// Memory delivers more in two streams than in one, so a row takes both halves of the strips at
// once. `add(total, strip, group)` returns the total with that group's product.
template <typename AddGroup>
HWY_INLINE void InTwoStreams(int64_t columns, int64_t groups, float* c, const AddGroup& add) {
  const int64_t strips = DivideUp(columns, kLanes);
  const int64_t half = DivideUp(strips, 2);
  for (int64_t strip = 0; strip < half; ++strip) {
    const int64_t other = std::min(strip + half, strips - 1);
    Vector first = Splat(0);
    Vector second = Splat(0);
    for (int64_t g = 0; g < groups; ++g) {
      first = add(first, strip, g);
      second = add(second, other, g);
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
  InTwoStreams(size.n, b.groups(), c, FloatRow<Codec>{b, a, sums.floats()});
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
  float* totals;  // A panel wide for each row.
};

template <Dot Way, int Bits, int Group, int Rows>
HWY_NOINLINE void MultiplyRounded(const RoundedPatch<Group> patch) {
  for (int64_t g = 0; g < patch.groups; ++g) {
    const ExpandedGroup<Group>& b = patch.b[g];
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
  for (int s = 0; s < kPanelStrips; ++s) {
    for (int64_t g = 0; g < groups; ++g) {
      const StripBlock block = b.Fetch(strips[s], first + g);
#pragma GCC unroll 8
      for (int i = 0; i < b.kQuads; ++i) to[g].quads[i][s] = b.Quad(block, first + g, i);
      to[g].lines[s] = AsTaken<GroupDot<Way, Codec::kBits>>(b.LineOf(block, strips[s], first + g));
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
    for (int64_t g = 0; g < b.groups(); g += kStep) {
      const int64_t groups = std::min(kStep, b.groups() - g);
      ExpandPanel<Codec, Way>(b, {j / kLanes, std::min(j + kLanes, size.n - 1) / kLanes}, g, groups,
                              expanded);
      for (int64_t i = 0; i < size.m; i += kPatchRows) {
        kByRows[std::min<int64_t>(kPatchRows, size.m - i) - 1]({a + (i * b.groups()) + g,
                                                                b.groups(), expanded, groups,
                                                                totals.floats() + (i * kWide)});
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
      InTwoStreams(size.n, b.groups(), c, RoundedRow<Codec, Way>{b, rounded});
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

// Puts one column's block, as its format has it, into a block of a strip.
template <typename Codec>
void Interleave(const std::byte* block, int64_t lane, std::byte* to) {
  std::array<uint8_t, Codec::kBytes> bytes;  // NOLINT(*-member-init)
  std::memcpy(bytes.data(), block, Codec::kBytes);
  Codec::Arrange(bytes.data());
  const auto halves = Codec::kHalves;
  for (int at = 0; at < Codec::kBytes;) {
    if (halves.start <= at && at < halves.end) {
      std::memcpy(to + (at * kLanes) + (2 * lane), &bytes[at], 2);
      at += 2;
    } else {
      std::memcpy(to + (at * kLanes) + (4 * lane), &bytes[at], 4);
      at += 4;
    }
  }
}

// A column's blocks, one after another.
void ReadColumn(const BlockFormat& format, const View& blocks, int64_t column, std::byte* to) {
  const Shape shape = {1, blocks.window.shape[1], blocks.window.shape[2]};
  Copy(Crop(blocks, {{column / format.columns, 0, 0}, shape}),
       {blocks.dtype, to, DenseWindow(shape)});
  if (format.columns == 1) return;
  const int lowest = column % 2 == 0 ? 0 : 4;
  const std::byte signs{format.name.starts_with("INT") ? uint8_t{0x88} : uint8_t{0}};
  for (int64_t i = 0; i < NumElements(shape) / 2; ++i)
    to[i] = (((to[2 * i] >> lowest) & std::byte{15}) | (to[(2 * i) + 1] >> lowest) << 4) ^ signs;
}

void PackBlocks(const BlockFormat& format, const View& blocks, std::byte* to) {
  const Shape& shape = blocks.window.shape;
  const int64_t columns = shape[0] * format.columns;
  const int64_t bytes = shape[1] * shape[2] / format.columns;  // Of a column.
  const ScratchSpace column(shape[1] * shape[2]);
  std::memset(to + (columns / kLanes * kLanes * bytes), 0,
              columns % kLanes == 0 ? 0 : kLanes * bytes);
  VisitCodec(format, format.WeightsIn(shape[2]), [&]<typename Codec>(Codec /*codec*/) {
    for (int64_t j = 0; j < columns; ++j) {
      ReadColumn(format, blocks, j, column.data());
      for (int64_t at = 0; at < bytes; at += Codec::kBytes)
        Interleave<Codec>(column.data() + at, j % kLanes,
                          to + (((j / kLanes * bytes) + at) * kLanes));
    }
  });
}

// Each block is taken as a column of its own.
void Decode(const BlockFormat& format, const std::byte* blocks, int64_t count, float* to) {
  const ScratchSpace strip(format.bytes * kLanes);
  const ScratchSpace floats(format.weights * kVectorBytes);
  std::memset(strip.data(), 0, format.bytes * kLanes);
  VisitCodec(format, format.weights, [&]<typename Codec>(Codec /*codec*/) {
    const GroupReader<Codec> b({.strips = strip.data()}, Codec::kWeights);
    for (int64_t first = 0; first < count; first += kLanes) {
      const int64_t lanes = std::min(kLanes, count - first);
      for (int64_t j = 0; j < lanes; ++j)
        Interleave<Codec>(blocks + ((first + j) * Codec::kBytes), j, strip.data());
      DecodeStrip(b, 0, 0, Codec::kWeights, floats.floats(), kLanes);
      for (int64_t j = 0; j < lanes; ++j) {
        for (int64_t p = 0; p < Codec::kWeights; ++p) *to++ = floats.floats()[(p * kLanes) + j];
      }
    }
  });
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(MultiplyBlocks);
HWY_EXPORT(PackBlocks);
HWY_EXPORT(Decode);

void BlockGemm(const GemmSize& size, const float* a, int64_t a_leading, const BlockMatrix& b,
               float* c, bool rounds) {
  HWY_DYNAMIC_DISPATCH(MultiplyBlocks)(size, a, a_leading, b, c, rounds);
}

void PackBlockStrips(const BlockFormat& format, const View& blocks, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(PackBlocks)(format, blocks, to);
}

void DecodeBlocks(const BlockFormat& format, const std::byte* blocks, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(Decode)(format, blocks, count, to);
}

}  // namespace partita
#endif
