// A float32 convolution as a product of the weights with the input's windows, which are packed into
// panels straight from the input. Padding and halos are a mask for each tap and vector.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/panel_conv.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "graph/define/sliding.h"

#ifndef PARTITA_CONV_WINDOWS_
#define PARTITA_CONV_WINDOWS_
namespace partita {
namespace {

// A tap is one element of the filter's window. For an output position, it reads element
// starts[position] + taps[tap] of an input channel, unless the mask says that this is padding.
struct Windows {
  std::vector<int32_t> starts;  // Padded to a whole number of vectors.
  std::vector<int32_t> taps;
  // For each vector, the distance between its starts: 1, 2, or 0 for any other.
  std::vector<uint8_t> steps;
  // A bit for each lane, by vector and tap. 8 spare bytes follow, which a load may touch.
  std::vector<uint16_t> masks;
  int64_t channel_stride = 0;
  int64_t extent = 0;  // So many elements from the first on are the input's memory.
};

}  // namespace
}  // namespace partita
#endif

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/panel_conv.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {
namespace {

// One tap of one vector of positions, for `count` channels from the offset `channel` on. Lanes that
// are padding are read like the others, as long as that stays within the input's memory.
HWY_INLINE void PackTap(const Windows& windows, int64_t vector, int64_t tap, const float* x,
                        int64_t channel, int64_t count, float* to, int64_t to_step) {
  const hn::RebindToSigned<Floats> ints;
  const int64_t taps = std::ssize(windows.taps);
  const int32_t* starts = &windows.starts[vector * kLanes];
  const int64_t step = windows.channel_stride;
  const auto mask = hn::LoadMaskBits(
      Floats(), reinterpret_cast<const uint8_t*>(&windows.masks[(vector * taps) + tap]));
  const int64_t apart = windows.steps[vector];
  const int64_t first = channel + starts[0] + windows.taps[tap];
  if (apart > 0 && first >= 0 &&
      first + ((count - 1) * step) + (apart * kLanes) <= windows.extent) {
    const float* from = x + first;
    for (int64_t c = 0; c < count && apart == 1; ++c, to += to_step, from += step)
      Store(hn::IfThenElseZero(mask, Load(from)), to);
    for (int64_t c = 0; c < count && apart == 2; ++c, to += to_step, from += step)
      Store(hn::IfThenElseZero(mask, EverySecond<0>(Load(from), Load(from + kLanes))), to);
    return;
  }
  const auto offsets =
      hn::IfThenElseZero(hn::RebindMask(ints, mask),
                         hn::Add(hn::LoadU(ints, starts), hn::Set(ints, windows.taps[tap])));
  for (int64_t c = 0; c < count; ++c, to += to_step, channel += step)
    Store(hn::IfThenElseZero(mask, hn::GatherIndex(Floats(), x + channel, offsets)), to);
}

// A few channels at a time, so that their lines stay in the first-level cache for all taps.
Upcoming PackWindows(const Windows& windows, const float* x, const Panel& panel) {
  constexpr int64_t kChannels = 16;
  const int64_t taps = std::ssize(windows.taps);
  const int64_t first_tap = panel.row % taps;
  const int64_t stride = panel.stride;
  int64_t channels = panel.row / taps * windows.channel_stride;
  for (int64_t p = 0; p < panel.depth;
       p += kChannels * taps, channels += kChannels * windows.channel_stride) {
    const int64_t end = std::min(p + (kChannels * taps), panel.depth);
    for (int64_t t = 0; t < std::min(taps, end - p); ++t) {
      const bool wraps = first_tap + t >= taps;
      const int64_t count = DivideUp(end - p - t, taps);
      for (int64_t j = 0; j < stride; j += kLanes) {
        PackTap(windows, (panel.column + j) / kLanes, first_tap + t - (wraps ? taps : 0), x,
                channels + (wraps ? windows.channel_stride : 0), count,
                panel.to + ((p + t) * stride) + j, taps * stride);
      }
    }
  }
  const int64_t next = panel.column + panel.stride;
  if (taps > 1 || next >= std::ssize(windows.starts)) return {};
  return {x + (panel.row * windows.channel_stride) + windows.starts[next], windows.channel_stride};
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {
namespace {

HWY_EXPORT(PackWindows);

// Images with fewer positions than this share a product, so that its vectors are full.
constexpr int64_t kFewPositions = 256;
constexpr int64_t kMostSharedResults = int64_t{1} << 19;
constexpr int64_t kFewestColumns = 4;
constexpr int64_t kSmallMaskBits = int64_t{1} << 24;

// Counts through a shape in row-major order.
void Advance(Shape& index, const Shape& shape) {
  for (size_t d = shape.size(); d-- > 0;) {
    if (++index[d] < shape[d]) return;
    index[d] = 0;
  }
}

// An offset may overflow 32 bits where it is masked out. Where it is used, its sum with the tap's
// is right.
Windows WindowsOf(const KernelSpec& spec, int64_t images, int64_t channels) {
  const Operand& x = spec.inputs[0];
  const Box& y = spec.outputs[0].box;
  const Shape window = Spatial(spec.inputs[1].whole.shape);
  const Shape space = Spatial(y.shape);
  const std::vector<Sliding> slidings = SlidingsOf(Spatial(x.whole.shape), window, spec.attributes);
  const int64_t lanes = FloatsInVector();
  const int64_t taps = NumElements(window);
  const int64_t positions = NumElements(space);
  const int64_t vectors = DivideUp(images * positions, lanes);
  Windows windows = {std::vector<int32_t>(vectors * lanes), std::vector<int32_t>(taps),
                     std::vector<uint8_t>(vectors, 1), std::vector<uint16_t>((vectors * taps) + 4),
                     x.strides[1]};
  Window read = x.window();
  read.shape[0] = images;
  read.shape[1] = channels;
  windows.extent = ExtentOf(read);
  Shape at(space.size());
  Shape tap(space.size());
  Shape origin(space.size());
  for (int64_t p = 0; p < images * positions; ++p, Advance(at, space)) {
    int64_t start = p / positions * x.strides[0];
    for (size_t d = 0; d < space.size(); ++d) {
      origin[d] = slidings[d].Source(y.offset[d + 2] + at[d], 0).value() - x.box.offset[d + 2];
      start += origin[d] * x.strides[d + 2];
    }
    windows.starts[p] = static_cast<int32_t>(start);
    if (p % lanes != 0) {
      const int64_t step = start - windows.starts[p - 1];
      uint8_t& even = windows.steps[p / lanes];
      even = (p % lanes == 1 ? step == 1 || step == 2 : step == even) ? step : 0;
    }
    uint16_t* masks = &windows.masks[p / lanes * taps];
    const auto bit = static_cast<uint16_t>(1 << (p % lanes));
    for (int64_t t = 0; t < taps; ++t, Advance(tap, window)) {
      bool held = true;
      int64_t offset = 0;
      for (size_t d = 0; d < space.size(); ++d) {
        const int64_t moved = tap[d] * slidings[d].dilation;
        held = held && origin[d] + moved >= 0 && origin[d] + moved < x.box.shape[d + 2];
        offset += moved * x.strides[d + 2];
      }
      windows.taps[t] = static_cast<int32_t>(offset);
      if (held) masks[t] |= bit;
    }
  }
  return windows;
}

// Whether the masks are small or smaller than an image of the output, and every offset, in the
// padding too, fits 32 bits.
bool FitsTables(const KernelSpec& spec) {
  const Operand& x = spec.inputs[0];
  const Shape window = Spatial(spec.inputs[1].whole.shape);
  const std::vector<Sliding> slidings = SlidingsOf(Spatial(x.whole.shape), window, spec.attributes);
  const auto span = [&](size_t d, int64_t margin) {
    return std::abs(static_cast<double>(x.box.shape[d] + margin) *
                    static_cast<double>(x.strides[d]));
  };
  double elements = span(0, 0);
  for (size_t d = 0; d < slidings.size(); ++d)
    elements += span(d + 2, slidings[d].before + slidings[d].after + slidings[d].span());
  const Shape& y = spec.outputs[0].box.shape;
  const int64_t taps = NumElements(window);
  return elements < INT32_MAX / 2 &&
         (taps <= 16 * y[1] || NumElements(Spatial(y)) <= kSmallMaskBits / taps);
}

}  // namespace

Kernel MakePanelConvKernel(const KernelSpec& spec) {
  if (spec.inputs[0].whole.dtype != DType::kFloat32 || spec.inputs[0].box.empty() ||
      !IsDense(spec.inputs[1].window()) || !FitsTables(spec)) {
    return nullptr;
  }
  const Operand& y = spec.outputs[0];
  const int64_t per_group = y.whole.shape[1] / IntAttribute(spec.attributes, "group", 1);
  const int64_t groups = std::max<int64_t>(y.box.shape[1] / per_group, 1);
  const int64_t channels = spec.inputs[0].box.shape[1] / groups;
  const int64_t positions = NumElements(Spatial(y.box.shape));
  const int64_t batch = y.box.shape[0];
  const int64_t filters = y.box.shape[1] / groups;
  int64_t images = positions < kFewPositions ? std::min(batch, kFewPositions / positions * 4) : 1;
  while (images > 1 && (batch % images != 0 || images * positions * filters > kMostSharedResults))
    --images;
  const GemmSize size = {filters, channels * NumElements(Spatial(spec.inputs[1].box.shape)),
                         images * positions};
  if (size.n < kFewestColumns) return nullptr;
  return [=, windows = WindowsOf(spec, images, channels), image_stride = spec.inputs[0].strides[0]](
             Pointers data, const KernelContext& /*context*/) {
    const ScratchSpace shared(images > 1 ? size.m * size.n * int64_t{sizeof(float)} : 0);
    for (int64_t g = 0; g < groups; ++g) {
      for (int64_t n = 0; n < batch; n += images) {
        const float* x = reinterpret_cast<const float*>(data[0]) + (n * image_stride) +
                         (g * channels * windows.channel_stride);
        float* result =
            reinterpret_cast<float*>(data[2]) + (((n * groups) + g) * filters * positions);
        const auto pack = [&](const Panel& panel) {
          return HWY_DYNAMIC_DISPATCH(PackWindows)(windows, x, panel);
        };
        PanelGemm(size, reinterpret_cast<const float*>(data[1]) + (g * size.m * size.k), size.k,
                  {nullptr, pack}, images > 1 ? shared.floats() : result);
        for (int64_t i = 0; i < images && images > 1; ++i) {
          for (int64_t f = 0; f < filters; ++f) {
            std::memcpy(result + (((i * groups * filters) + f) * positions),
                        shared.floats() + (f * size.n) + (i * positions),
                        positions * sizeof(float));
          }
        }
      }
    }
  };
}

}  // namespace partita
#endif
