#include "engine/kernels/conv_transpose.h"

#include <algorithm>
#include <cstring>

#include "engine/kernels/gemm.h"
#include "engine/kernels/scratch.h"
#include "graph/define/sliding.h"
#include "tensor/reduction.h"

namespace partita {
namespace {

constexpr int64_t kProductBytes = int64_t{1} << 19;  // Of one slab.
constexpr int64_t kNarrowestSlab = 192;

// Consecutive products of one tap, which go to evenly spaced places in a channel of the output.
struct Spread {
  int64_t first = 0;  // Among one filter's products.
  int64_t count = 0;
  int64_t target = 0;
};

// Some of the input's positions.
struct Slab {
  Window window;  // On one image's channels of one group.
  int64_t positions = 0;
  std::vector<Spread> spreads;
};

class StridedConvTranspose {
 public:
  StridedConvTranspose(const KernelSpec& spec, std::vector<Sliding> slidings)
      : x_(spec.inputs[0]),
        y_(spec.outputs[0]),
        weights_(spec.inputs[1].window()),
        slidings_(std::move(slidings)),
        dtype_(y_.whole.dtype),
        size_(SizeOf(dtype_)),
        groups_(std::max<int64_t>(
            y_.box.shape[1] / (y_.whole.shape[1] / IntAttribute(spec.attributes, "group", 1)), 1)),
        filters_(y_.box.shape[1] / groups_),
        channels_(x_.box.shape[1] / groups_),
        taps_(NumElements(Spatial(weights_.shape))) {
    const Box read = Intersect(Reaching(), {Spatial(x_.box.offset), Spatial(x_.box.shape)});
    if (read.empty() || x_.box.empty()) return;
    ForEachSlab(read.shape, std::max(kProductBytes / (size_ * filters_ * taps_), kNarrowestSlab),
                [&](Box box) {
                  for (size_t d = 0; d < box.offset.size(); ++d) box.offset[d] += read.offset[d];
                  AddSlab(box);
                });
  }

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    std::memset(data[2], 0, NumElements(y_.box.shape) * size_);
    if (slabs_.empty()) return;
    const View given = {dtype_, data[1], weights_};
    const Buffer copy = IsDense(weights_) ? nullptr : DenseCopy(given).buffer();
    const int64_t rows = filters_ * taps_;
    const ScratchSpace inputs(channels_ * widest_ * size_);
    const ScratchSpace products(rows * widest_ * size_);
    const AccumulateRow add = AccumulateRowFor(Reduction::kSum, dtype_);
    for (int64_t image = 0; image < y_.box.shape[0] * groups_; ++image) {
      const int64_t group = image % groups_;
      std::byte* x =
          data[0] +
          (((image / groups_ * x_.strides[0]) + (group * channels_ * x_.strides[1])) * size_);
      const std::byte* weights = (copy ? copy.get() : data[1]) + (group * channels_ * rows * size_);
      for (const Slab& slab : slabs_) {
        Copy({dtype_, x, slab.window}, {dtype_, inputs.data(), DenseWindow(slab.window.shape)});
        Gemm(dtype_, {rows, channels_, slab.positions}, {weights, rows, true},
             {inputs.data(), slab.positions}, products.data());
        for (int64_t f = 0; f < filters_; ++f) {
          const std::byte* from = products.data() + (f * taps_ * slab.positions * size_);
          std::byte* y = data[2] + (((image * filters_) + f) * y_.strides[1] * size_);
          for (const Spread& spread : slab.spreads)
            add(from + (spread.first * size_), 1, y + (spread.target * size_),
                slidings_.back().stride, spread.count);
        }
      }
    }
  }

 private:
  // The input's positions from which some tap may reach this shard of the output.
  Box Reaching() const {
    Box box;
    for (const Sliding& sliding : slidings_) {
      const size_t d = box.shape.size() + 2;
      const int64_t start = y_.box.offset[d] + sliding.before;
      box.offset.push_back(
          DivideUp(std::max<int64_t>(start - sliding.span() + 1, 0), sliding.stride));
      box.shape.push_back(DivideUp(std::max<int64_t>(start + y_.box.shape[d], 0), sliding.stride) -
                          box.offset.back());
    }
    return box;
  }

  void AddSlab(const Box& box) {
    Slab& slab = slabs_.emplace_back();
    slab.window = Crop({Spatial(x_.box.shape), Spatial(x_.strides)},
                       Relative(box, {Spatial(x_.box.offset), Spatial(x_.box.shape)}));
    slab.window.shape.insert(slab.window.shape.begin(), channels_);
    slab.window.strides.insert(slab.window.strides.begin(), x_.strides[1]);
    slab.positions = NumElements(box.shape);
    widest_ = std::max(widest_, slab.positions);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      for (int64_t first = 0; first < slab.positions; first += box.shape.back()) {
        std::optional<Spread> spread = SpreadOfRow(box, first, tap);
        if (!spread) continue;
        spread->first += (tap * slab.positions) + first;
        slab.spreads.push_back(*spread);
      }
    }
  }

  // For the row of `box` that starts at `position`. Both that and `tap` count in row-major order.
  std::optional<Spread> SpreadOfRow(const Box& box, int64_t position, int64_t tap) const {
    Spread spread;
    for (size_t d = slidings_.size(); d-- > 0;
         position /= box.shape[d], tap /= slidings_[d].window) {
      const Sliding& sliding = slidings_[d];
      const int64_t length = y_.box.shape[d + 2];
      int64_t place = ((box.offset[d] + (position % box.shape[d])) * sliding.stride) +
                      (tap % sliding.window * sliding.dilation) - sliding.before -
                      y_.box.offset[d + 2];
      if (d + 1 == slidings_.size()) {
        spread.first = DivideUp(std::max<int64_t>(-place, 0), sliding.stride);
        spread.count =
            std::min(DivideUp(std::max<int64_t>(length - place, 0), sliding.stride), box.shape[d]) -
            spread.first;
        place += spread.first * sliding.stride;
      }
      if (spread.count <= 0 || place < 0 || place >= length) return std::nullopt;
      spread.target += place * y_.strides[d + 2];
    }
    return spread;
  }

  Operand x_;
  Operand y_;
  Window weights_;
  std::vector<Sliding> slidings_;
  DType dtype_;
  int64_t size_;
  int64_t groups_;
  int64_t filters_;   // Of one group.
  int64_t channels_;  // Likewise.
  int64_t taps_;
  std::vector<Slab> slabs_;
  int64_t widest_ = 0;
};

}  // namespace

Kernel MakeStridedConvTranspose(const KernelSpec& spec) {
  std::vector<Sliding> slidings =
      SlidingsOf(Spatial(spec.inputs[0].whole.shape), Spatial(spec.inputs[1].whole.shape),
                 spec.attributes, /*transposed=*/true);
  if (std::ranges::all_of(slidings, [](const Sliding& sliding) { return sliding.stride == 1; }))
    return nullptr;
  return StridedConvTranspose(spec, std::move(slidings));
}

}  // namespace partita
