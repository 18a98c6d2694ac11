// MatMul as a loop of matrix products over the batch dimensions.
#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "engine/kernels/gemm.h"
#include "engine/kernels/kernel.h"
#include "graph/tensor/row_walk.h"
#include "graph/tensor/tensor.h"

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

// Strides that no library takes, such as those of a reversed slice, are copied into `dense`.
GemmOperand AsGemmOperand(const View& matrix, std::optional<Tensor>& dense) {
  const Window& window = matrix.window;
  for (const size_t inner : {1, 0}) {
    const size_t outer = 1 - inner;
    const int64_t leading = window.shape[outer] == 1 ? window.shape[inner] : window.strides[outer];
    if ((window.shape[inner] == 1 || window.strides[inner] == 1) &&
        leading >= window.shape[inner]) {
      return {matrix.data(), leading, inner == 0};
    }
  }
  dense = DenseCopy(matrix);
  return {dense->buffer().get(), window.shape[1], false};
}

}  // namespace

Kernel MakeMatMulKernel(const KernelSpec& spec) {
  if (spec.op != "MatMul") return nullptr;
  const DType dtype = spec.outputs[0].whole.dtype;
  const int64_t element = SizeOf(dtype);
  Matrices a = Split(spec.inputs[0], 0);
  const Matrices b = Split(spec.inputs[1], 1);
  if (a.matrix.shape[1] == 0) {
    const int64_t bytes = NumElements(spec.outputs[0].box.shape) * element;
    return [=](std::span<std::byte* const> data) { std::memset(data[2], 0, bytes); };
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
  return [=, threads = spec.threads](std::span<std::byte* const> data) {
    View left = {dtype, data[0], a.matrix};
    View right = {dtype, data[1], b.matrix};
    std::optional<Tensor> dense_left;
    std::optional<Tensor> dense_right;
    walk.ForEachElement([&](const RowWalk::Offsets& at) {
      left.window.offset = at[0];
      right.window.offset = at[1];
      Gemm(dtype, size, AsGemmOperand(left, dense_left), AsGemmOperand(right, dense_right),
           data[2] + (at[2] * size.m * size.n * element), threads);
    });
  };
}

}  // namespace partita
