// Fourier transforms by Eigen's FFT, in float64.
#include <complex>
#include <unsupported/Eigen/FFT>
#include <utility>

#include "engine/kernels/kernel.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

template <typename T>
Kernel MakeFourier(const KernelSpec& spec) {
  const Operand& x = spec.inputs[0];
  const Operand& y = spec.outputs[0];
  const int64_t axis = IntAttribute(spec.attributes, "axis");
  Shape lines = y.box.shape;
  const int64_t length = std::exchange(lines[axis], 1);
  lines.back() = 1;
  // The inverse transform is the forward one between two conjugations.
  const double sign = IntAttribute(spec.attributes, "inverse", 0) != 0 ? -1 : 1;
  return [=, starts = RowWalk(lines, {x.strides, y.strides}), in_step = x.strides[axis],
          imaginary = x.strides.back(),
          out_step = y.strides[axis]](Pointers data, const KernelContext& /*context*/) {
    Eigen::FFT<double> fft;
    std::vector<std::complex<double>> given(length);
    std::vector<std::complex<double>> spectrum(length);
    starts.ForEachElement([&](const RowWalk::Offsets& at) {
      const T* in = reinterpret_cast<const T*>(data[0]) + at[0];
      T* out = reinterpret_cast<T*>(data[1]) + at[1];
      for (int64_t i = 0; i < length; ++i)
        given[i] = {in[i * in_step], sign * in[(i * in_step) + imaginary]};
      if (length > 1) fft.fwd(spectrum.data(), given.data(), length);
      for (int64_t i = 0; i < length; ++i) {
        const std::complex<double>& value = length > 1 ? spectrum[i] : given[i];
        out[i * out_step] = static_cast<T>(value.real());
        out[(i * out_step) + 1] = static_cast<T>(sign * value.imag());
      }
    });
  };
}

Kernel MakeAnyFourier(const KernelSpec& spec) {
  return spec.outputs[0].whole.dtype == DType::kFloat32 ? MakeFourier<float>(spec)
                                                        : MakeFourier<double>(spec);
}

}  // namespace

KernelTable FourierKernels() { return {{"Fourier", MakeAnyFourier}}; }

}  // namespace partita
