// How each of graph/define/block_formats.h is decoded, for a strip's columns at once. Highway
// includes this once for each instruction set, which is why the guard toggles.
//
// A block's weights come in groups of 16 or 32. Each weight is an unsigned integer q, which stands
// for slope * q + intercept, with one such line for the group. A codec has:
//   Quad(block, group, i)   The integers 4i to 4i+3 of a group, as bytes.
//   LineOf(block, group)    The group's line, if the format holds its own scales.
//   kHalves                 The bytes of a block that are 16-bit floats. All others form words.
//   Arrange(bytes)          Moves a block's bits to where Quad wants them, while it is packed.
//   Restore(bytes)          The reverse, if the format holds its own scales.
#if defined(PARTITA_BLOCK_CODECS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef PARTITA_BLOCK_CODECS_INL_H_
#undef PARTITA_BLOCK_CODECS_INL_H_
#else
#define PARTITA_BLOCK_CODECS_INL_H_
#endif

#include <array>
#include <cstring>

#include "engine/kernels/simd/words-inl.h"
#include "graph/define/block_formats.h"
#include "tensor/layout.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {

// One block of each of a strip's columns. Offsets are those within a single block.
struct StripBlock {
  const std::byte* start;

  HWY_INLINE Words Word(int offset) const { return LoadWords(start + (offset * kLanes)); }
  HWY_INLINE Vector Half(int offset) const {
    return Load(reinterpret_cast<const Float16*>(start + (offset * kLanes)));
  }
  // So many bits of each of a word's bytes, moved so that the lowest becomes bit `to`.
  HWY_INLINE Words Bits(int offset, int lowest, int count, int to = 0) const {
    const Words moved =
        lowest >= to ? Word(offset) >> (lowest - to) : Word(offset) << (to - lowest);
    return moved & ((((1 << count) - 1) << to) * kEachByte);
  }
};

struct Line {
  Vector slope;
  Vector intercept;
};

HWY_INLINE Line Through(Vector slope, Vector zero) {
  return {slope, hn::Mul(slope, hn::Neg(zero))};
}

template <const std::string_view& Name, int Group, int FirstHalf, int Halves>
struct GgufCodec {
  static constexpr BlockFormat kFormat = *FindBlockFormat(Name);
  static constexpr int kBits = kFormat.bits;
  static constexpr int kWeights = kFormat.weights;
  static constexpr int kBytes = kFormat.bytes;
  static constexpr int kGroup = Group;
  static constexpr bool kHasScales = true;
  static constexpr Span kHalves = {FirstHalf, FirstHalf + (2 * Halves)};

  static void Arrange(uint8_t* /*bytes*/) {}
  static void Restore(uint8_t* /*bytes*/) {}
};

// 16 bytes have weights 0 to 15 in their lower halves, and 16 to 31 in their upper ones.
HWY_INLINE Words Nibbles(StripBlock block, int offset, int i) {
  return block.Bits(offset + (4 * (i % 4)), 4 * (i / 4), 4);
}

// Transposes a word as a matrix of bits, whose rows are so long. Weight j has its fifth bit at bit
// j of a word, and with rows of 4 that moves to the byte that j has in its quad.
inline void TransposeBits(uint8_t* bytes, int row) {
  uint32_t bits = 0;
  uint32_t spread = 0;
  std::memcpy(&bits, bytes, sizeof bits);
  for (int j = 0; j < 32; ++j) spread |= ((bits >> j) & 1) << ((32 / row * (j % row)) + (j / row));
  std::memcpy(bytes, &spread, sizeof spread);
}

inline constexpr std::string_view kQ40 = "Q4_0";
struct Q40 : GgufCodec<kQ40, 32, 0, 1> {
  HWY_INLINE static Words Quad(StripBlock block, int /*group*/, int i) {
    return Nibbles(block, 2, i);
  }
  HWY_INLINE static Line LineOf(StripBlock block, int /*group*/) {
    return Through(block.Half(0), Splat(8));
  }
};

inline constexpr std::string_view kQ41 = "Q4_1";
struct Q41 : GgufCodec<kQ41, 32, 0, 2> {
  HWY_INLINE static Words Quad(StripBlock block, int /*group*/, int i) {
    return Nibbles(block, 4, i);
  }
  HWY_INLINE static Line LineOf(StripBlock block, int /*group*/) {
    return {block.Half(0), block.Half(2)};
  }
};

inline constexpr std::string_view kQ50 = "Q5_0";
struct Q50 : GgufCodec<kQ50, 32, 0, 1> {
  static void Arrange(uint8_t* bytes) { TransposeBits(bytes + 2, 4); }
  static void Restore(uint8_t* bytes) { TransposeBits(bytes + 2, 8); }
  HWY_INLINE static Words Quad(StripBlock block, int /*group*/, int i) {
    return Nibbles(block, 6, i) | block.Bits(2, i, 1, 4);
  }
  HWY_INLINE static Line LineOf(StripBlock block, int /*group*/) {
    return Through(block.Half(0), Splat(16));
  }
};

inline constexpr std::string_view kQ51 = "Q5_1";
struct Q51 : GgufCodec<kQ51, 32, 0, 2> {
  static void Arrange(uint8_t* bytes) { TransposeBits(bytes + 4, 4); }
  static void Restore(uint8_t* bytes) { TransposeBits(bytes + 4, 8); }
  HWY_INLINE static Words Quad(StripBlock block, int /*group*/, int i) {
    return Nibbles(block, 8, i) | block.Bits(4, i, 1, 4);
  }
  HWY_INLINE static Line LineOf(StripBlock block, int /*group*/) {
    return {block.Half(0), block.Half(2)};
  }
};

inline constexpr std::string_view kQ80 = "Q8_0";
struct Q80 : GgufCodec<kQ80, 32, 0, 1> {
  HWY_INLINE static Words Quad(StripBlock block, int /*group*/, int i) {
    return block.Word(2 + (4 * i)) ^ kSignBits;
  }
  HWY_INLINE static Line LineOf(StripBlock block, int /*group*/) {
    return Through(block.Half(0), Splat(128));
  }
};

// Two floats scale a slope and an intercept of 6 bits for each of 8 groups. Those of the first four
// groups are in a word each. The others have their lower bits in a third word, and their upper
// bits in what the first two have to spare.
HWY_INLINE Line SixBitLine(StripBlock block, int group) {
  const int byte = 8 * (group % 4);
  Words slope = (block.Word(4) >> byte) & 63;
  Words intercept = (block.Word(8) >> byte) & 63;
  if (group >= 4) {
    slope = ((block.Word(12) >> byte) & 15) | ((block.Word(4) >> (byte + 2)) & 48);
    intercept = ((block.Word(12) >> (byte + 4)) & 15) | ((block.Word(8) >> (byte + 2)) & 48);
  }
  return {hn::Mul(block.Half(0), ToFloats(slope)), hn::Mul(block.Half(2), ToFloats(-intercept))};
}

inline constexpr std::string_view kQ4K = "Q4_K";
struct Q4K : GgufCodec<kQ4K, 32, 0, 2> {
  HWY_INLINE static Words Quad(StripBlock block, int group, int i) {
    return block.Bits(16 + (32 * (group / 2)) + (4 * i), 4 * (group % 2), 4);
  }
  HWY_INLINE static Line LineOf(StripBlock block, int group) { return SixBitLine(block, group); }
};

inline constexpr std::string_view kQ5K = "Q5_K";
struct Q5K : GgufCodec<kQ5K, 32, 0, 2> {
  HWY_INLINE static Words Quad(StripBlock block, int group, int i) {
    return block.Bits(48 + (32 * (group / 2)) + (4 * i), 4 * (group % 2), 4) |
           block.Bits(16 + (4 * i), group, 1, 4);
  }
  HWY_INLINE static Line LineOf(StripBlock block, int group) { return SixBitLine(block, group); }
};

// Each half of a block has 64 bytes of lower bits, and from byte 128 on 32 bytes of upper bits.
inline constexpr std::string_view kQ6K = "Q6_K";
struct Q6K : GgufCodec<kQ6K, 16, 208, 1> {
  HWY_INLINE static Words Quad(StripBlock block, int group, int i) {
    const int half = group / 8;
    return block.Bits((64 * half) + (16 * (group % 4)) + (4 * i), 4 * (group / 4 % 2), 4) |
           block.Bits(128 + (32 * half) + (16 * (group % 2)) + (4 * i), 2 * (group / 2 % 4), 2, 4);
  }
  HWY_INLINE static Line LineOf(StripBlock block, int group) {
    const Words scale = (block.Word(192 + (4 * (group / 4))) << (24 - (8 * (group % 4)))) >> 24;
    return Through(hn::Mul(block.Half(208), ToFloats(scale)), Splat(32));
  }
};

// Integers alone. A longer block of such a format is taken as several of these.
template <int Bits, int Weights>
struct PlainCodec {
  static constexpr int kBits = Bits;
  static constexpr int kWeights = Weights;
  static constexpr int kBytes = Weights * Bits / 8;
  static constexpr int kGroup = Weights;
  static constexpr bool kHasScales = false;
  static constexpr Span kHalves = {};

  // Neighbours go to neighbouring bytes, and only then to higher bits.
  static void Arrange(uint8_t* bytes) {
    std::array<uint8_t, kBytes> arranged{};
    for (int j = 0; j < Weights; ++j) {
      const int weight = (bytes[j * Bits / 8] >> (j * Bits % 8)) & ((1 << Bits) - 1);
      arranged[j % kBytes] |= static_cast<uint8_t>(weight << (j / kBytes * Bits));
    }
    std::memcpy(bytes, arranged.data(), kBytes);
  }

  HWY_INLINE static Words Quad(StripBlock block, int /*group*/, int i) {
    if constexpr (Bits == 8) return block.Word(4 * i);
    return block.Bits(4 * i % kBytes, 4 * i / kBytes * Bits, Bits % 8);
  }
};

// Returns `visit(codec)`, for a format's blocks of so many weights.
template <typename Visit>
auto VisitCodec(const BlockFormat& format, int64_t weights, Visit visit) {
  if (format.name == kQ40) return visit(Q40());
  if (format.name == kQ41) return visit(Q41());
  if (format.name == kQ50) return visit(Q50());
  if (format.name == kQ51) return visit(Q51());
  if (format.name == kQ80) return visit(Q80());
  if (format.name == kQ4K) return visit(Q4K());
  if (format.name == kQ5K) return visit(Q5K());
  if (format.name == kQ6K) return visit(Q6K());
  if (format.bits == 2) return visit(PlainCodec<2, 16>());
  if (format.bits == 4)
    return weights == 16 ? visit(PlainCodec<4, 16>()) : visit(PlainCodec<4, 32>());
  return weights == 16 ? visit(PlainCodec<8, 16>()) : visit(PlainCodec<8, 32>());
}

}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
