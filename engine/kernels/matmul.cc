// The matrix products, each as a loop over its batch dimensions.
#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <utility>

#include "engine/kernels/gemm.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/packing.h"
#include "engine/kernels/scratch.h"
#include "engine/kernels/simd/block_gemm.h"
#include "engine/kernels/simd/integer_gemm.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "engine/kernels/simd/strips.h"
#include "graph/define/packings.h"
#include "tensor/row_walk.h"
#include "tensor/tensor.h"

namespace partita {
namespace {

// An operand as a batch of matrices.
struct Matrices {
  Window batch;
  Window matrix;
};

// A vector becomes a matrix with a dimension of 1 at `missing`.
Matrices Split(const Operand& operand, int missing) {
  Shape shape = operand.box.shape;
  Shape strides = operand.strides;
  if (shape.size() == 1) {
    shape.insert(shape.begin() + missing, 1);
    strides.insert(strides.begin() + missing, 0);
  }
  return {{{shape.begin(), shape.end() - 2}, {strides.begin(), strides.end() - 2}},
          {{shape.end() - 2, shape.end()}, {strides.end() - 2, strides.end()}}};
}

// Strides that no library takes, such as those of a reversed slice, are copied for each product.
class MatrixReader {
 public:
  MatrixReader(DType dtype, const Window& window, bool may_transpose = true)
      : dtype_(dtype), window_(window) {
    for (size_t inner = may_transpose ? 0 : 1; inner < 2; ++inner) {
      const size_t outer = 1 - inner;
      const int64_t leading =
          window.shape[outer] == 1 ? window.shape[inner] : window.strides[outer];
      if ((window.shape[inner] == 1 || window.strides[inner] == 1) &&
          leading >= window.shape[inner])
        direct_ = {nullptr, leading, inner == 0};
    }
  }

  GemmOperand Read(std::byte* data, Buffer& dense) const {
    if (direct_) return {data, direct_->leading, direct_->transposed};
    dense = DenseCopy({dtype_, data, window_}).buffer();
    return {dense.get(), window_.shape[1], false};
  }

 private:
  DType dtype_;
  Window window_;
  std::optional<GemmOperand> direct_;
};

// The products of a call. Matrices of a that lie end to end and meet the same b make one.
class Products {
 public:
  Products(const KernelSpec& spec, const Operand& second, bool may_transpose)
      : Products(spec, Split(spec.inputs[0], 0), Split(second, 1), may_transpose) {}

  const GemmSize& size() const { return size_; }
  const Window& second() const { return second_; }

  // Calls `multiply(a, b, c)` for each. With no depth, the results are zeros.
  template <typename Multiply>
  void ForEach(Pointers data, Multiply multiply) const {
    Buffer dense;
    walk_.ForEachElement([&](const RowWalk::Offsets& at) {
      const int64_t bytes = size_.m * size_.n * sizes_[2];
      std::byte* c = data.back() + (at[2] * bytes);
      if (size_.k == 0) {
        std::memset(c, 0, bytes);
      } else {
        multiply(first_.Read(data[0] + (at[0] * sizes_[0]), dense), data[1] + (at[1] * sizes_[1]),
                 c);
      }
    });
  }

 private:
  Products(const KernelSpec& spec, Matrices a, const Matrices& b, bool may_transpose)
      : walk_(Batches(spec.outputs[0].box.shape, a, b)),
        size_{a.matrix.shape[0], a.matrix.shape[1], b.matrix.shape[1]},
        first_(spec.inputs[0].whole.dtype, a.matrix, may_transpose),
        second_(b.matrix),
        sizes_{SizeOf(spec.inputs[0].whole.dtype), SizeOf(spec.inputs[1].whole.dtype),
               SizeOf(spec.outputs[0].whole.dtype)} {}

  // Makes the matrix of `a` as tall as it can be, and returns the loops that are left.
  static RowWalk Batches(Shape batch, Matrices& a, const Matrices& b) {
    const size_t dims = std::max(a.batch.shape.size(), b.batch.shape.size());
    batch.resize(dims);
    const Shape a_strides = BroadcastStrides(a.batch.shape, a.batch.strides, dims);
    const Shape b_strides = BroadcastStrides(b.batch.shape, b.batch.strides, dims);
    int64_t& rows = a.matrix.shape[0];
    int64_t& row_stride = a.matrix.strides[0];
    for (size_t d = dims; d-- > 0;) {
      if (b_strides[d] != 0) break;
      if (rows == 1) row_stride = a_strides[d];
      if (batch[d] != 1 && a_strides[d] != rows * row_stride) break;
      rows *= std::exchange(batch[d], 1);
    }
    return {batch, {a_strides, b_strides, DenseWindow(batch).strides}};
  }

  RowWalk walk_;
  GemmSize size_;
  MatrixReader first_;
  Window second_;
  std::array<int64_t, 3> sizes_;  // Of the elements of a, b and c.
};

const float* FloatsOf(const GemmOperand& a) { return reinterpret_cast<const float*>(a.data); }

// A matrix of 16-bit floats may stand for its float32 values.
Kernel MakeMatMul(const KernelSpec& spec) {
  const Operand& weights = spec.inputs[1];
  const DType dtype = weights.whole.dtype;
  if (weights.packed() || IsHalf(dtype)) {
    return [=, products = Products(spec, weights, false)](Pointers data,
                                                          const KernelContext& /*context*/) {
      const PackedInput panels(kPanels, weights, data[1]);
      products.ForEach(data, [&](const GemmOperand& a, std::byte* /*b*/, std::byte* c) {
        PackedGemm(products.size(), FloatsOf(a), a.leading, dtype, panels.data(),
                   reinterpret_cast<float*>(c));
      });
    };
  }
  const Products products(spec, weights, /*may_transpose=*/true);
  return [=, right = MatrixReader(dtype, products.second())](Pointers data,
                                                             const KernelContext& /*context*/) {
    Buffer dense;
    products.ForEach(data, [&](const GemmOperand& a, std::byte* b, std::byte* c) {
      Gemm(dtype, products.size(), a, right.Read(b, dense), c);
    });
  };
}

// Floats times bytes: the bytes are a format whose one block is the whole column.
void MultiplyByBytes(const GemmSize& size, GemmOperand a, const std::byte* strips,
                     const Quantization& columns, int32_t raised, std::byte* c) {
  constexpr int kEndless = 62;
  const int64_t depth = RoundUp(size.k, kStripDepthUnit);
  const ScratchSpace padded(depth > size.k ? size.m * depth * int64_t{sizeof(float)} : 0);
  if (depth > size.k) {
    std::fill_n(padded.floats(), size.m * depth, 0.0F);
    for (int64_t i = 0; i < size.m; ++i)
      std::copy_n(FloatsOf(a) + (i * a.leading), size.k, padded.floats() + (i * depth));
    a = {padded.data(), depth};
  }
  std::vector<float> zeros;
  for (const int32_t zero : columns.zeros) zeros.push_back(static_cast<float>(zero + raised));
  const BlockScales scales = {.scales = reinterpret_cast<const std::byte*>(columns.scales.data()),
                              .count = 1,
                              .shift = kEndless,
                              .zeros = reinterpret_cast<const std::byte*>(zeros.data())};
  BlockGemm({size.m, depth, size.n}, FloatsOf(a), a.leading,
            {FindBlockFormat("UINT8"), depth % 32 == 0 ? 32 : 16, strips, scales},
            reinterpret_cast<float*>(c), /*rounds=*/false);
}

Kernel MakeQuantizedMatMul(const KernelSpec& spec) {
  return [spec, products = Products(spec, spec.inputs[1], false),
          ranges = std::make_shared<ByteRanges>(spec.inputs[1].packed())](
             Pointers data, const KernelContext& /*context*/) {
    const GemmSize& size = products.size();
    const DType left = spec.inputs[0].whole.dtype;
    const DType right = spec.inputs[1].whole.dtype;
    const int32_t raised = right == DType::kInt8 ? 128 : 0;
    const Quantization rows = ReadQuantization(spec, data, 0, size.m);
    const Quantization columns = ReadQuantization(spec, data, 1, size.n);
    products.ForEach(data, [&](const GemmOperand& a, std::byte* b, std::byte* c) {
      std::optional<PackedInput> copy;
      if (!spec.inputs[1].packed()) copy.emplace(kByteStrips, View{right, b, products.second()});
      const std::byte* strips = copy ? copy->data() : b;
      if (IsFloat(left)) {
        MultiplyByBytes(size, a, strips, columns, raised, c);
        return;
      }
      const auto range = [&] {
        return ranges->Of(
            strips, RoundUp(size.n, StripColumns()) * RoundUp(size.k, kStripDepthUnit), false);
      };
      IntegerGemm(size,
                  {a.data, a.leading, left == DType::kInt8 ? 0 : 128, rows.zeros.data(),
                   rows.scales_or_null()},
                  {.strips = strips,
                   .raised = raised,
                   .zeros = columns.zeros.data(),
                   .scales = columns.scales_or_null()},
                  range, c);
    });
  };
}

Kernel MakeBlockMatMul(const KernelSpec& spec) {
  const BlockFormat* format = FindBlockFormat(TextAttribute(spec.attributes, "format"));
  const Operand& weights = spec.inputs[1];
  const int64_t block = format->WeightsIn(weights.box.shape[2]);
  const Shape decoded = {weights.box.shape[1] * block, weights.box.shape[0] * format->columns};
  const Products products(spec, {weights.whole, WholeBox(decoded), {0, 0}}, false);
  const bool rounds = IntAttribute(spec.attributes, "rounds") != 0;
  return [=](Pointers data, const KernelContext& /*context*/) {
    const PackedInput strips(format->name, spec.inputs[1], data[1]);
    std::vector<PackedInput> others;
    for (size_t i = 2; i < spec.inputs.size(); ++i)
      others.emplace_back(kScaleStrips, spec.inputs[i], data[i]);
    BlockMatrix b = {format, block, strips.data()};
    if (!others.empty()) {
      b.scales = {others[0].data(), IsHalf(spec.inputs[2].whole.dtype), spec.inputs[1].box.shape[1],
                  std::countr_zero(static_cast<uint64_t>(block))};
    }
    if (others.size() > 1) {
      b.scales.zeros = others[1].data();
      b.scales.zero_bytes = IsFloat(spec.inputs[3].whole.dtype) ? 0 : spec.inputs[3].box.shape[1];
      b.scales.skipped = spec.inputs[1].box.offset[1];
    }
    products.ForEach(data, [&](const GemmOperand& a, std::byte* /*b*/, std::byte* c) {
      BlockGemm(products.size(), FloatsOf(a), a.leading, b, reinterpret_cast<float*>(c), rounds);
    });
  };
}

}  // namespace

KernelTable MatMulKernels() {
  return {{"MatMul", MakeMatMul},
          {"QuantizedMatMul", MakeQuantizedMatMul},
          {"BlockMatMul", MakeBlockMatMul}};
}

}  // namespace partita
