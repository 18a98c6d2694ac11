// The convolutions that panel_conv.cc declines, as a matrix product: the weights times the input's
// windows, which are copied into columns a tile at a time. All positions are global, so padding and
// halos need no case of their own.
#include <algorithm>
#include <array>
#include <cstring>

#include "engine/kernels/conv_transpose.h"
#include "engine/kernels/gemm.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/panel_conv.h"
#include "engine/kernels/simd/winograd.h"
#include "graph/define/sliding.h"
#include "tensor/reduction.h"
#include "tensor/tensor.h"

namespace partita {
namespace {

// The columns and the products of one tile. It is wider only to keep kNarrowestTile positions.
constexpr int64_t kTileBytes = int64_t{1} << 20;
constexpr int64_t kNarrowestTile = 64;

// Consecutive columns of a tile that take evenly spaced elements of a channel.
struct Run {
  int64_t column;
  int64_t count;
  int64_t source;
};

class ConvKernel {
 public:
  ConvKernel(const KernelSpec& spec, const Operand& w, Operand y)
      : x_(spec.inputs[0]), y_(std::move(y)), dtype_(y_.whole.dtype), size_(SizeOf(dtype_)) {
    const bool transposed = spec.op == "ConvTranspose";
    slidings_ =
        SlidingsOf(Spatial(x_.whole.shape), Spatial(w.whole.shape), spec.attributes, transposed);
    const int64_t per_group = y_.whole.shape[1] / IntAttribute(spec.attributes, "group", 1);
    groups_ = std::max<int64_t>(y_.box.shape[1] / per_group, 1);
    filters_ = y_.box.shape[1] / groups_;
    channels_ = x_.box.shape[1] / groups_;
    taps_ = NumElements(Spatial(w.whole.shape));
    positions_ = NumElements(Spatial(y_.box.shape));
    weights_ = w.window();
    weights_.shape[0] /= groups_;
    group_stride_ = weights_.shape[0] * weights_.strides[0];
    if (transposed) {
      std::swap(weights_.shape[0], weights_.shape[1]);
      std::swap(weights_.strides[0], weights_.strides[1]);
    }
    step_ = x_.strides.back() * (transposed ? 1 : slidings_.back().stride);
    const int64_t widest =
        std::max(kTileBytes / (size_ * ((channels_ * taps_) + filters_)), kNarrowestTile);
    const int64_t tiles = DivideUp(positions_, widest);
    tile_ = DivideUp(positions_, tiles);
    pointwise_ = IsPointwise();
  }

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    if (x_.box.empty()) {
      std::memset(data[2], 0, NumElements(y_.box.shape) * size_);
      return;
    }
    const int64_t depth = channels_ * taps_;
    const Buffer scratch = Allocate(pointwise_ ? 0 : (depth + filters_) * tile_ * size_);
    for (int64_t g = 0; g < groups_; ++g) {
      const View weights = {dtype_, data[1] + (g * group_stride_ * size_), weights_};
      const Buffer copy = IsDense(weights_) ? nullptr : DenseCopy(weights).buffer();
      const GemmOperand a = {copy ? copy.get() : weights.data(), depth};
      for (int64_t n = 0; n < y_.box.shape[0]; ++n) {
        const std::byte* x =
            data[0] + (((n * x_.strides[0]) + (g * channels_ * x_.strides[1])) * size_);
        std::byte* y = data[2] + (((n * groups_) + g) * filters_ * positions_ * size_);
        if (pointwise_) {
          Gemm(dtype_, {filters_, depth, positions_}, a, {x, x_.strides[1]}, y);
        } else {
          InTiles(a, x, y, scratch.get());
        }
      }
    }
  }

  // For ConvWeights: y is given, and the weights are the sum of its products with the columns.
  void SumWeights(Pointers data) const {
    const int64_t depth = channels_ * taps_;
    const int64_t weights = filters_ * depth;
    const Buffer scratch = Allocate(((depth * tile_) + weights) * size_);
    std::byte* const product = scratch.get() + (depth * tile_ * size_);
    const View given = {dtype_, data[1], y_.window()};
    const Buffer copy = IsDense(given.window) ? nullptr : DenseCopy(given).buffer();
    const AccumulateRow add = AccumulateRowFor(Reduction::kSum, dtype_);
    for (int64_t image = 0; image < y_.box.shape[0] * groups_; ++image) {
      const int64_t g = image % groups_;
      const std::byte* x =
          data[0] + (((image / groups_ * x_.strides[0]) + (g * channels_ * x_.strides[1])) * size_);
      const std::byte* y = (copy ? copy.get() : data[1]) + (image * filters_ * positions_ * size_);
      for (int64_t first = 0; first < positions_; first += tile_) {
        const int64_t count = std::min(tile_, positions_ - first);
        FillColumns(x, first, count, scratch.get());
        Gemm(dtype_, {filters_, count, depth}, {y + (first * size_), positions_},
             {scratch.get(), count, true}, product);
        add(product, 1, data[2] + (g * weights * size_), 1, weights);
      }
    }
  }

 private:
  // Whether the input is the matrix of columns already.
  bool IsPointwise() const {
    const auto plain = [](const Sliding& s) {
      return s.window == 1 && s.stride == 1 && s.before == 0;
    };
    return std::ranges::all_of(slidings_, plain) &&
           Spatial(x_.box.shape) == Spatial(y_.box.shape) &&
           IsDense({Spatial(x_.box.shape), Spatial(x_.strides)}) && x_.strides[1] >= positions_;
  }

  void FillColumns(const std::byte* x, int64_t first, int64_t count, std::byte* columns) const {
    std::memset(columns, 0, channels_ * taps_ * count * size_);
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const std::vector<Run> runs = RunsOf(tap, first, count);
      for (int64_t c = 0; c < channels_; ++c) {
        std::byte* row = columns + (((c * taps_) + tap) * count * size_);
        for (const Run& run : runs) {
          CopyRow(x + (((c * x_.strides[1]) + run.source) * size_), step_,
                  row + (run.column * size_), 1, run.count, size_);
        }
      }
    }
  }

  void InTiles(const GemmOperand& weights, const std::byte* x, std::byte* y,
               std::byte* columns) const {
    const int64_t depth = channels_ * taps_;
    std::byte* products = columns + (depth * tile_ * size_);
    for (int64_t first = 0; first < positions_; first += tile_) {
      const int64_t count = std::min(tile_, positions_ - first);
      FillColumns(x, first, count, columns);
      Gemm(dtype_, {filters_, depth, count}, weights, {columns, count}, products);
      for (int64_t f = 0; f < filters_; ++f) {
        std::memcpy(y + (((f * positions_) + first) * size_), products + (f * count * size_),
                    count * size_);
      }
    }
  }

  // Where in a channel an output position meets a tap, both counted in row-major order.
  std::optional<int64_t> SourceOf(int64_t position, int64_t tap) const {
    int64_t offset = 0;
    for (size_t d = y_.strides.size(); d-- > 2;) {
      const Sliding& sliding = slidings_[d - 2];
      const int64_t held =
          sliding.Source(y_.box.offset[d] + (position % y_.box.shape[d]), tap % sliding.window)
              .value_or(-1) -
          x_.box.offset[d];
      if (held < 0 || held >= x_.box.shape[d]) return std::nullopt;
      offset += held * x_.strides[d];
      position /= y_.box.shape[d];
      tap /= sliding.window;
    }
    return offset;
  }

  std::vector<Run> RunsOf(int64_t tap, int64_t first, int64_t count) const {
    std::vector<Run> runs;
    for (int64_t column = 0; column < count; ++column) {
      const std::optional<int64_t> source = SourceOf(first + column, tap);
      if (!source) continue;
      const Run last = runs.empty() ? Run{-1, 0, 0} : runs.back();
      if (last.column + last.count != column || last.source + (last.count * step_) != *source) {
        runs.push_back({column, 0, *source});
      }
      ++runs.back().count;
    }
    return runs;
  }

  Operand x_;
  Operand y_;
  DType dtype_;
  int64_t size_;
  std::vector<Sliding> slidings_;
  int64_t groups_;
  int64_t filters_;   // Of one group.
  int64_t channels_;  // Likewise.
  int64_t taps_;
  int64_t positions_;
  Window weights_;  // Of one group: filters, channels, and the window.
  int64_t group_stride_;
  int64_t step_;
  int64_t tile_;
  bool pointwise_;
};

Kernel MakeByColumns(const KernelSpec& spec) {
  return ConvKernel(spec, spec.inputs[1], spec.outputs[0]);
}

Kernel MakeConv(const KernelSpec& spec);

// Weights of 16-bit floats stand for their float32 values, which exist only during the call.
Kernel MakeConvOfHalves(KernelSpec spec) {
  const Operand halves = spec.inputs[1];
  Operand& floats = spec.inputs[1];
  floats.whole.dtype = DType::kFloat32;
  floats.strides = DenseWindow(halves.box.shape).strides;
  return [widen = MakeKernel({"Cast", {}, {halves}, {floats}}), conv = MakeConv(spec),
          count = NumElements(halves.box.shape)](Pointers data, const KernelContext& context) {
    const ScratchSpace weights(count * int64_t{sizeof(float)});
    widen(std::array{data[1], weights.data()}, context);
    conv(std::array{data[0], weights.data(), data[2]}, context);
  };
}

Kernel MakeConv(const KernelSpec& spec) {
  if (IsHalf(spec.inputs[1].whole.dtype)) return MakeConvOfHalves(spec);
  if (Kernel fewer_products = MakeWinogradKernel(spec)) return fewer_products;
  Kernel in_panels = MakePanelConvKernel(spec);
  return in_panels ? in_panels : MakeByColumns(spec);
}

Kernel MakeConvTranspose(const KernelSpec& spec) {
  Kernel strided = MakeStridedConvTranspose(spec);
  return strided ? strided : MakeByColumns(spec);
}

Kernel MakeConvWeights(const KernelSpec& spec) {
  std::optional<ConvKernel> conv;
  if (!spec.inputs[0].box.empty() && !spec.inputs[1].box.empty())
    conv.emplace(spec, spec.outputs[0], spec.inputs[1]);
  const TensorType weights = {spec.outputs[0].whole.dtype, spec.outputs[0].box.shape};
  return [=](Pointers data, const KernelContext& /*context*/) {
    std::memset(data[2], 0, weights.bytes());
    if (conv) conv->SumWeights(data);
  };
}

}  // namespace

KernelTable ConvKernels() {
  return {
      {"Conv", MakeConv}, {"ConvTranspose", MakeConvTranspose}, {"ConvWeights", MakeConvWeights}};
}

}  // namespace partita
