// float32 goes to Partita's panels or to oneDNN, which both pick their instructions at run time.
// float64 has a product of its own, and Eigen has the integers.
#include "engine/kernels/gemm.h"

#include <dnnl.h>
#include <fmt/format.h>

#include <Eigen/Core>
#include <stdexcept>

#include "engine/kernels/one_thread.h"
#include "engine/kernels/simd/double_gemm.h"
#include "engine/kernels/simd/panel_gemm.h"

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

// With fewer rows, packing a large b costs more than it saves, and oneDNN reads it where it lies.
bool SuitsPanels(const GemmSize& size) {
  constexpr int64_t kFewestRows = 16;
  constexpr int64_t kSmall = 4096;

  return (size.m >= kFewestRows && size.n >= kFewestRows) || size.k * (size.m + size.n) <= kSmall;
}

}  // namespace

void Gemm(DType dtype, const GemmSize& size, const GemmOperand& a, const GemmOperand& b,
          std::byte* c) {
  if (dtype == DType::kFloat32 && SuitsPanels(size)) {
    PanelGemm(size, reinterpret_cast<const float*>(a.data), a.leading, PanelsOf(b),
              reinterpret_cast<float*>(c), a.transposed);
    return;
  }
  if (dtype == DType::kFloat64) {
    DoubleGemm(size, a, b, reinterpret_cast<double*>(c));
    return;
  }
  const OneThread alone;
  if (dtype == DType::kFloat32) {
    const dnnl_status_t status = dnnl_sgemm(
        a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', size.m, size.n, size.k, 1,
        reinterpret_cast<const float*>(a.data), a.leading, reinterpret_cast<const float*>(b.data),
        b.leading, 0, reinterpret_cast<float*>(c), size.n);
    if (status != dnnl_success) throw std::runtime_error("oneDNN could not multiply");
    return;
  }
  VisitDType(dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_integral_v<T> && sizeof(T) >= sizeof(int32_t)) {
      // A wrapping product has the same bits whatever the sign.
      EigenGemm<std::make_signed_t<T>>(size, a, b, c);
    } else {
      throw std::logic_error(fmt::format("there is no product of {}", Name(dtype)));
    }
  });
}

}  // namespace partita
