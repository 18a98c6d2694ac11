// Determinants and inverses, by Eigen's LU factorisation in float64.
#include <Eigen/LU>

#include "engine/kernels/kernel.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

template <typename T>
Kernel MakeOfSquares(const KernelSpec& spec) {
  const Operand& x = spec.inputs[0];
  const RowWalk matrices({x.box.shape.begin(), x.box.shape.end() - 2},
                         {Shape(x.strides.begin(), x.strides.end() - 2)});
  return [matrices, inverts = spec.op == "Inverse", size = x.box.shape.back(),
          down = x.strides.rbegin()[1],
          across = x.strides.back()](Pointers data, const KernelContext& /*context*/) {
    T* y = reinterpret_cast<T*>(data[1]);
    Eigen::MatrixXd matrix(size, size);
    Eigen::PartialPivLU<Eigen::MatrixXd> factors(size);
    matrices.ForEachElement([&](const RowWalk::Offsets& at) {
      for (int64_t e = 0; e < size * size; ++e)
        matrix(e / size, e % size) =
            reinterpret_cast<const T*>(data[0])[at[0] + (e / size * down) + (e % size * across)];
      if (size > 0) factors.compute(matrix);
      if (inverts) {
        matrix = factors.inverse();
        for (int64_t e = 0; e < size * size; ++e) *y++ = static_cast<T>(matrix(e / size, e % size));
      } else {
        *y++ = size > 0 ? static_cast<T>(factors.determinant()) : 1;
      }
    });
  };
}

Kernel MakeAnyOfSquares(const KernelSpec& spec) {
  return spec.outputs[0].whole.dtype == DType::kFloat32 ? MakeOfSquares<float>(spec)
                                                        : MakeOfSquares<double>(spec);
}

}  // namespace

KernelTable SquareKernels() { return {{"Det", MakeAnyOfSquares}, {"Inverse", MakeAnyOfSquares}}; }

}  // namespace partita
