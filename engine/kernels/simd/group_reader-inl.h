// Reads the weights of a BlockMatrix. Highway includes this once for each instruction set, which is
// why the guard toggles.
#if defined(PARTITA_GROUP_READER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PARTITA_GROUP_READER_INL_H_
#undef PARTITA_GROUP_READER_INL_H_
#else
#define PARTITA_GROUP_READER_INL_H_
#endif

#include <span>

#include "engine/kernels/simd/block_codecs-inl.h"
#include "engine/kernels/simd/block_gemm.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {

inline constexpr int64_t kAheadBytes = 4096;
inline constexpr int64_t kLineBytes = 64;

// Reads a matrix's strips a group at a time. Groups are counted along the whole depth.
template <typename Codec>
class GroupReader {
 public:
  static constexpr int kGroups = Codec::kWeights / Codec::kGroup;  // In a block.
  static constexpr int kQuads = Codec::kGroup / 4;

  GroupReader(const BlockMatrix& b, int64_t depth)
      : strips_(b.strips), scales_(b.scales), blocks_(depth / Codec::kWeights) {}

  int64_t groups() const { return blocks_ * kGroups; }

  // The memory of so many strips, from one on.
  std::span<const std::byte> Strips(int64_t first, int64_t count) const {
    const int64_t bytes = blocks_ * Codec::kBytes * kLanes;
    return {strips_ + (first * bytes), static_cast<size_t>(count * bytes)};
  }

  HWY_INLINE StripBlock BlockOf(int64_t strip, uint64_t group) const {
    return {strips_ + (((strip * blocks_) + (group / kGroups)) * Codec::kBytes * kLanes)};
  }

  // The same, and meanwhile it fetches a group's worth of what lies ahead.
  HWY_INLINE StripBlock Fetch(int64_t strip, uint64_t group) const {
    constexpr int64_t kShare = DivideUp(Codec::kBytes * kLanes, kGroups);
    const StripBlock block = BlockOf(strip, group);
#pragma GCC unroll 9
    for (int64_t at = 0; at < kShare; at += kLineBytes)
      __builtin_prefetch(block.start + kAheadBytes + (group % kGroups * kShare) + at);
    return block;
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

}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
