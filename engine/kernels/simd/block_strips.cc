// Moves quantised blocks into strips and out of them.
#include <algorithm>
#include <array>
#include <cstring>

#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/block_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/block_strips.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/group_reader-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

// Calls `visit(at, size)` for the parts of a block that stay together in a strip.
template <typename Codec, typename Visit>
void ForEachField(Visit visit) {
  const Span halves = Codec::kHalves;
  for (int at = 0; at < Codec::kBytes;) {
    if (halves.start <= at && at < halves.end) {
      visit(at, 2);
      at += 2;
    } else {
      visit(at, 4);
      at += 4;
    }
  }
}

// Puts one column's block, as its format has it, into a block of a strip.
template <typename Codec>
void Interleave(const std::byte* block, int64_t lane, std::byte* to) {
  std::array<uint8_t, Codec::kBytes> bytes;  // NOLINT(*-member-init)
  std::memcpy(bytes.data(), block, Codec::kBytes);
  Codec::Arrange(bytes.data());
  ForEachField<Codec>(
      [&](int at, int size) { std::memcpy(to + (at * kLanes) + (size * lane), &bytes[at], size); });
}

void UnpackColumn(const BlockFormat& format, const std::byte* strips, int64_t blocks,
                  int64_t column, std::byte* to) {
  const std::byte* from = strips + (column / kLanes * kLanes * blocks * format.bytes);
  VisitCodec(format, format.weights, [&]<typename Codec>(Codec /*codec*/) {
    for (int64_t b = 0; b < blocks; ++b, from += kLanes * Codec::kBytes, to += Codec::kBytes) {
      ForEachField<Codec>([&](int at, int size) {
        std::memcpy(to + at, from + (at * kLanes) + (size * (column % kLanes)), size);
      });
      if constexpr (Codec::kHasScales) Codec::Restore(reinterpret_cast<uint8_t*>(to));
    }
  });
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

HWY_EXPORT(PackBlocks);
HWY_EXPORT(UnpackColumn);
HWY_EXPORT(Decode);

void UnpackBlocks(const BlockFormat& format, const std::byte* strips, int64_t blocks,
                  int64_t column, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(UnpackColumn)(format, strips, blocks, column, to);
}

void PackBlockStrips(const BlockFormat& format, const View& blocks, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(PackBlocks)(format, blocks, to);
}

void DecodeBlocks(const BlockFormat& format, const std::byte* blocks, int64_t count, float* to) {
  HWY_DYNAMIC_DISPATCH(Decode)(format, blocks, count, to);
}

}  // namespace partita
#endif
