// The convolution of bytes, and the kernels that widen narrow elements.
#include <algorithm>
#include <cstring>

#include "engine/kernels/kernel.h"
#include "engine/kernels/packing.h"
#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/block_gemm.h"
#include "engine/kernels/simd/integer_gemm.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "graph/define/packings.h"
#include "graph/define/sliding.h"
#include "tensor/error.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

// The offset of each position of a shape, in row-major order.
std::vector<int32_t> OffsetsOf(const Shape& shape, const Shape& strides) {
  std::vector<int32_t> offsets;
  RowWalk(shape, {strides}).ForEachElement([&](const RowWalk::Offsets& at) {
    offsets.push_back(static_cast<int32_t>(at[0]));
  });
  return offsets;
}

// What the output reads of an image is first copied, with its padding, so that four channels share
// a word. The product then reads its columns from that copy.
class QuantizedConv {
 public:
  explicit QuantizedConv(const KernelSpec& spec) : spec_(spec) {
    const Operand& x = spec.inputs[0];
    const Operand& y = spec.outputs[0];
    const Shape window = Spatial(spec.inputs[1].whole.shape);
    const int64_t per_group = y.whole.shape[1] / IntAttribute(spec.attributes, "group", 1);
    groups_ = std::max<int64_t>(y.box.shape[1] / per_group, 1);
    channels_ = x.box.shape[1] / groups_;
    const std::vector<Sliding> slidings =
        SlidingsOf(Spatial(x.whole.shape), window, spec.attributes);
    Box read;
    for (size_t d = 0; d < slidings.size(); ++d) {
      read.offset.push_back(slidings[d].Source(y.box.offset[d + 2], 0).value());
      read.shape.push_back(((y.box.shape[d + 2] - 1) * slidings[d].stride) + slidings[d].span());
    }
    plane_ = NumElements(read.shape);
    if (plane_ * DivideUp(channels_, 4) > INT32_MAX)
      throw InputError("a rank's part of one image is past the limit of 8 GiB; cut it further");
    const Box held = {Spatial(x.box.offset), Spatial(x.box.shape)};
    const Box shared = Intersect(read, held);
    from_ = Crop(Window{held.shape, Spatial(x.strides)}, Relative(shared, held));
    to_ = Crop(DenseWindow(read.shape), Relative(shared, read));
    Shape steps = to_.strides;
    Shape gaps = to_.strides;
    for (size_t d = 0; d < slidings.size(); ++d) {
      steps[d] *= slidings[d].stride;
      gaps[d] *= slidings[d].dilation;
    }
    starts_ = OffsetsOf(Spatial(y.box.shape), steps);
    Shape quads = window;
    quads.insert(quads.begin(), DivideUp(channels_, 4));
    gaps.insert(gaps.begin(), plane_);
    taps_ = OffsetsOf(quads, gaps);
    size_ = {y.box.shape[1] / groups_, 4 * std::ssize(taps_), std::ssize(starts_)};
    starts_.resize(starts_.size() + kWidestPanel);
  }

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    const Operand& x = spec_.inputs[0];
    const PackedInput filters(kByteFilters, spec_.inputs[1], data[1]);
    const Quantization columns = ReadQuantization(spec_, data, 0, size_.n);
    const Quantization rows = ReadQuantization(spec_, data, 1, groups_ * size_.m);
    const int32_t raised = x.whole.dtype == DType::kInt8 ? 128 : 0;
    const bool is_signed = spec_.inputs[1].whole.dtype == DType::kInt8;
    const ScratchSpace scratch(4 * plane_ * DivideUp(channels_, 4));
    auto* image = reinterpret_cast<int32_t*>(scratch.data());
    const RowWalk walk(to_.shape, {from_.strides, to_.strides});
    for (int64_t i = 0; i < spec_.outputs[0].box.shape[0] * groups_; ++i) {
      const int64_t first = i % groups_ * size_.m;
      const std::byte* channels =
          data[0] + (i / groups_ * x.strides[0]) + (i % groups_ * channels_ * x.strides[1]);
      Interleave(walk, reinterpret_cast<const uint8_t*>(channels), columns.zeros[0], raised, image);
      const auto range = [&] {
        return ranges_->Of(filters.data() + (first * size_.k), size_.m * size_.k, is_signed);
      };
      IntegerGemm(size_,
                  {filters.data() + (first * size_.k), size_.k, is_signed ? 0 : 128,
                   &rows.zeros[first], rows.scales.empty() ? nullptr : &rows.scales[first]},
                  {nullptr, image, starts_.data(), taps_.data(), raised, columns.zeros.data(),
                   columns.scales_or_null()},
                  range, data.back() + (i * size_.m * size_.n * int64_t{sizeof(float)}));
    }
  }

 private:
  // Padding, and the channels that fill up the last word, get the zero point.
  void Interleave(const RowWalk& walk, const uint8_t* x, int32_t zero, int32_t raised,
                  int32_t* image) const {
    constexpr int32_t kEachByte = 0x01010101;
    const int32_t padding = (zero + raised) * kEachByte;
    const int32_t flip = raised * kEachByte;
    const int64_t apart = spec_.inputs[0].strides[1];
    const int64_t length = walk.length();
    for (int64_t c = 0; c < channels_; c += 4, image += plane_) {
      if (NumElements(to_.shape) < plane_) std::fill_n(image, plane_, padding);
      const int64_t count = std::min<int64_t>(channels_ - c, 4);
      walk.ForEach([&](const RowWalk::Offsets& at) {
        const uint8_t* from = x + (c * apart) + from_.offset + at[0];
        int32_t* to = image + to_.offset + at[1];
        if (count == 4 && walk.step(0) == 1 && walk.step(1) == 1) {
#pragma omp simd
          for (int64_t i = 0; i < length; ++i)
            to[i] = (from[i] | from[apart + i] << 8 | from[(2 * apart) + i] << 16 |
                     from[(3 * apart) + i] << 24) ^
                    flip;
          return;
        }
        for (int64_t i = 0; i < length; ++i) {
          int32_t word = padding;
          for (int64_t j = count; j-- > 0;)
            word = word << 8 | (from[(j * apart) + (i * walk.step(0))] ^ raised);
          to[i * walk.step(1)] = word;
        }
      });
    }
  }

  KernelSpec spec_;
  int64_t groups_;
  int64_t channels_;  // Of one group.
  int64_t plane_;     // The words of four channels, in the copy.
  Window from_;       // What is copied of a channel,
  Window to_;         // and where it goes.
  std::vector<int32_t> starts_;
  std::vector<int32_t> taps_;
  GemmSize size_;
  std::shared_ptr<ByteRanges> ranges_ = std::make_shared<ByteRanges>(spec_.inputs[1].packed());
};

// A kernel that calls `widen(bytes, count, output)` on its input, made dense.
template <typename Widen>
Kernel OnDenseBytes(const KernelSpec& spec, Widen widen) {
  return [=, input = spec.inputs[0]](Pointers data, const KernelContext& /*context*/) {
    const View bytes = {input.whole.dtype, data[0], input.window()};
    const Buffer copy = IsDense(bytes.window) ? nullptr : DenseCopy(bytes).buffer();
    widen(copy ? copy.get() : data[0], bytes.size(), data[1]);
  };
}

Kernel MakeDequantizeBlocks(const KernelSpec& spec) {
  const BlockFormat* format = FindBlockFormat(TextAttribute(spec.attributes, "format"));
  return OnDenseBytes(spec, [format](const std::byte* bytes, int64_t count, std::byte* to) {
    DecodeBlocks(*format, bytes, count / format->bytes, reinterpret_cast<float*>(to));
  });
}

template <int Bits>
Kernel MakeUnpack(const KernelSpec& spec) {
  const int sign = spec.outputs[0].whole.dtype == DType::kInt8 ? 1 << (Bits - 1) : 0;
  return OnDenseBytes(spec, [sign](const std::byte* bytes, int64_t count, std::byte* to) {
    for (int64_t i = 0; i < count; ++i) {
      for (int j = 0; j < 8 / Bits; ++j) {
        const int field = (static_cast<int>(bytes[i]) >> (Bits * j)) & ((1 << Bits) - 1);
        to[(i * (8 / Bits)) + j] = static_cast<std::byte>((field ^ sign) - sign);
      }
    }
  });
}

}  // namespace

KernelTable NarrowKernels() {
  return {{"QuantizedConv", [](const KernelSpec& spec) -> Kernel { return QuantizedConv(spec); }},
          {"DequantizeBlocks", MakeDequantizeBlocks},
          {"UnpackBits", [](const KernelSpec& spec) {
             return IntAttribute(spec.attributes, "bits") == 2 ? MakeUnpack<2>(spec)
                                                               : MakeUnpack<4>(spec);
           }}};
}

}  // namespace partita
