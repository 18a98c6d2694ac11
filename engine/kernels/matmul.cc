// MatMul as a loop of matrix products over the batch dimensions.
#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "engine/kernels/gemm.h"
#include "engine/kernels/kernel.h"
#include "engine/kernels/simd/panel_gemm.h"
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

Kernel MakeMatMul(const KernelSpec& spec) {
  const DType dtype = spec.outputs[0].whole.dtype;
  const int64_t element = SizeOf(dtype);
  Matrices a = Split(spec.inputs[0], 0);
  const Matrices b = Split(spec.inputs[1], 1);
  if (a.matrix.shape[1] == 0) {
    const int64_t bytes = NumElements(spec.outputs[0].box.shape) * element;
    return [=](Pointers data, const KernelContext& /*context*/) { std::memset(data[2], 0, bytes); };
  }
  const size_t dims = std::max(a.batch.shape.size(), b.batch.shape.size());
  Shape batch = spec.outputs[0].box.shape;
  batch.resize(dims);
  const Shape a_strides = BroadcastStrides(a.batch.shape, a.batch.strides, dims);
  const Shape b_strides = BroadcastStrides(b.batch.shape, b.batch.strides, dims);
  // Matrices that lie end to end and meet the same b make one taller product.
  int64_t& rows = a.matrix.shape[0];
  int64_t& row_stride = a.matrix.strides[0];
  for (size_t d = dims; d-- > 0;) {
    if (b_strides[d] != 0) break;
    if (rows == 1) row_stride = a_strides[d];
    if (batch[d] != 1 && a_strides[d] != rows * row_stride) break;
    rows *= std::exchange(batch[d], 1);
  }
  const GemmSize size = {rows, a.matrix.shape[1], b.matrix.shape[1]};
  const RowWalk walk(batch, {a_strides, b_strides, DenseWindow(batch).strides});
  const bool packed = spec.inputs[1].packed;
  return [=, left = MatrixReader(dtype, a.matrix, /*may_transpose=*/!packed),
          right = MatrixReader(dtype, b.matrix)](Pointers data, const KernelContext& /*context*/) {
    Buffer dense_left;
    Buffer dense_right;
    walk.ForEachElement([&](const RowWalk::Offsets& at) {
      const GemmOperand first = left.Read(data[0] + (at[0] * element), dense_left);
      std::byte* product = data[2] + (at[2] * size.m * size.n * element);
      if (packed) {
        PanelGemm(size, reinterpret_cast<const float*>(first.data), first.leading,
                  {reinterpret_cast<const float*>(data[1])}, reinterpret_cast<float*>(product));
      } else {
        Gemm(dtype, size, first, right.Read(data[1] + (at[1] * element), dense_right), product);
      }
    });
  };
}

}  // namespace

KernelTable MatMulKernels() { return {{"MatMul", MakeMatMul}}; }

}  // namespace partita
