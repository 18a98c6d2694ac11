#include "engine/kernels/simd/strips.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "engine/kernels/simd/panel_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/strips.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

// One strip, from a matrix whose neighbouring columns are neighbours in memory.
void InterleaveRows(const uint8_t* from, int64_t leading, int64_t quads, int32_t flip,
                    std::byte* to) {
  for (int64_t q = 0; q < quads; ++q, from += 4 * leading, to += kVectorBytes) {
    StoreWords((LoadWidened(from) | LoadWidened(from + leading) << 8 |
                LoadWidened(from + (2 * leading)) << 16 | LoadWidened(from + (3 * leading)) << 24) ^
                   flip,
               to);
  }
}

void PackBytes(const View& columns, std::byte* to) {
  const int64_t count = columns.window.shape[0];
  const int64_t depth = columns.window.shape[1];
  const int64_t across = columns.window.strides[0];
  const int64_t along = columns.window.strides[1];
  const int64_t padded = RoundUp(depth, kStripDepthUnit);
  const int32_t flip = columns.dtype == DType::kInt8 ? kSignBits : 0;
  for (int64_t first = 0; first < count; first += kLanes, to += kLanes * padded) {
    const int64_t lanes = std::min(kLanes, count - first);
    const auto* from = reinterpret_cast<const uint8_t*>(columns.data()) + (first * across);
    int64_t quads = 0;  // That are done a word at a time.
    if (across == 1 && lanes == kLanes) {
      InterleaveRows(from, along, quads = depth / 4, flip, to);
    } else if (along == 1 && lanes == kLanes) {
      for (; quads < depth / 4; ++quads) {
        Words words{};
        for (int64_t j = 0; j < kLanes; ++j)
          words[j] = SplatWord(from + (j * across) + (4 * quads))[0];
        StoreWords(words ^ flip, to + (quads * kVectorBytes));
      }
    }
    std::memset(to + (quads * kVectorBytes), flip & 0xFF, (padded - (4 * quads)) * kLanes);
    for (int64_t p = 4 * quads; p < depth; ++p) {
      for (int64_t j = 0; j < lanes; ++j) {
        to[(p / 4 * kVectorBytes) + (4 * j) + (p % 4)] =
            static_cast<std::byte>(from[(j * across) + (p * along)] ^ flip);
      }
    }
  }
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {
namespace {

HWY_EXPORT(PackBytes);

std::atomic<bool> vnni_allowed = true;

}  // namespace

int64_t StripColumns() { return FloatsInVector(); }

void PackElementStrips(const View& columns, std::byte* to) {
  const int64_t lanes = StripColumns();
  const int64_t count = columns.window.shape[0];
  const int64_t depth = columns.window.shape[1];
  const int64_t strip_bytes = lanes * depth * SizeOf(columns.dtype);
  for (int64_t first = 0; first < count; first += lanes, to += strip_bytes) {
    const Box box = {{first, 0}, {std::min(lanes, count - first), depth}};
    if (box.shape[0] < lanes) std::memset(to, 0, strip_bytes);
    Copy(Crop(columns, box), {columns.dtype, to, {box.shape, {1, lanes}}});
  }
}

void PackByteStrips(const View& columns, std::byte* to) {
  HWY_DYNAMIC_DISPATCH(PackBytes)(columns, to);
}

bool UsesVnni() {
#if HWY_ARCH_X86
  return vnni_allowed && __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

void AllowVnni(bool allowed) { vnni_allowed = allowed; }

}  // namespace partita
#endif
