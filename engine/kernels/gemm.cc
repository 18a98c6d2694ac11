// float32 goes to oneDNN, which picks its instructions at run time and is about three times as
// fast as a portable build of Eigen. Eigen has the other dtypes.
#include "engine/kernels/gemm.h"

#include <dnnl.h>
#include <omp.h>

#include <Eigen/Core>
#include <algorithm>
#include <stdexcept>

#include "engine/kernels/kernel.h"
#include "engine/kernels/packed_gemm.h"

namespace partita {
namespace {

template <typename T, int Order>
using Strided = Eigen::Map<const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>, 0,
                           Eigen::OuterStride<>>;

template <typename T, typename Use>
void WithMatrix(const GemmOperand& operand, int64_t rows, int64_t columns, Use use) {
  const T* data = reinterpret_cast<const T*>(operand.data);
  const Eigen::OuterStride<> stride(operand.leading);
  if (operand.transposed) {
    use(Strided<T, Eigen::ColMajor>(data, rows, columns, stride));
  } else {
    use(Strided<T, Eigen::RowMajor>(data, rows, columns, stride));
  }
}

template <typename T>
void EigenGemm(const GemmSize& size, const GemmOperand& a, const GemmOperand& b, std::byte* c) {
  using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  Eigen::Map<Dense> product(reinterpret_cast<T*>(c), size.m, size.n);
  WithMatrix<T>(a, size.m, size.k, [&](const auto& left) {
    WithMatrix<T>(b, size.k, size.n, [&](const auto& right) { product.noalias() = left * right; });
  });
}

// With AVX2 and up to 384 rows, oneDNN reads b where it lies. From about 96 rows on, packing it is
// faster: by 3% to 50% for a 768 x 3072 weight, with both cores of an EPYC busy.
bool PackingWins(const GemmSize& size, const GemmOperand& a, const GemmOperand& b, int threads) {
  return threads == 1 && !a.transposed && !b.transposed && size.m >= 96 && size.m < 512 &&
         std::min(size.k, size.n) >= 256 && InstructionSet() == "AVX2";
}

}  // namespace

void Gemm(DType dtype, const GemmSize& size, const GemmOperand& a, const GemmOperand& b,
          std::byte* c, int threads) {
  omp_set_num_threads(threads);  // Both libraries follow the calling thread's OpenMP setting.
  if (dtype == DType::kFloat32 && PackingWins(size, a, b, threads)) {
    PackedGemm(size, a, b, c);
  } else if (dtype == DType::kFloat32) {
    const dnnl_status_t status = dnnl_sgemm(
        a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', size.m, size.n, size.k, 1,
        reinterpret_cast<const float*>(a.data), a.leading, reinterpret_cast<const float*>(b.data),
        b.leading, 0, reinterpret_cast<float*>(c), size.n);
    if (status != dnnl_success) throw std::runtime_error("oneDNN could not multiply");
  } else if (dtype == DType::kFloat64) {
    EigenGemm<double>(size, a, b, c);
  } else if (SizeOf(dtype) == sizeof(int32_t)) {
    EigenGemm<int32_t>(size, a, b, c);  // A wrapping product has the same bits whatever the sign.
  } else {
    EigenGemm<int64_t>(size, a, b, c);
  }
}

}  // namespace partita
