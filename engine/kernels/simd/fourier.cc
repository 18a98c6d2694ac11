// Fourier transforms by Eigen's KISS FFT, in float64. Each lane of a vector transforms a line of
// its own.
#include <Eigen/Core>
#include <array>
#include <complex>
#include <map>
#include <memory>
#include <vector>

#include "engine/kernels/kernel.h"
#include "engine/kernels/scratch.h"
#include "tensor/row_walk.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/kernels/simd/fourier.cc"
#include <hwy/foreach_target.h>

#include "engine/kernels/simd/lanes_complex-inl.h"

HWY_BEFORE_NAMESPACE();
namespace partita::HWY_NAMESPACE {

// In here, Eigen's templates are compiled for this instruction set.
namespace Eigen::internal {
namespace numext = ::Eigen::numext;
using ::Eigen::internal::ignore_unused_variable;  // NOLINT(misc-unused-using-decls)
}  // namespace Eigen::internal
#include <unsupported/Eigen/src/FFT/ei_kissfft_impl.h>

namespace {

constexpr int64_t kLines =
    16;  // At a time. Neighbouring lines then share the cache lines of memory.
constexpr int64_t kGroup = kLanesOf<double>;

// How an operand's lines lie, counted in floats.
struct Line {
  explicit Line(const Operand& operand, int64_t axis)
      : parts(IsComplex(operand.whole.dtype) ? 2 : 1),
        length(operand.box.shape[axis]),
        step(operand.strides[axis] * parts) {}

  int64_t parts;
  int64_t length;
  int64_t step;
};

// Calls `visit(float of the operand, its place among the vectors)` for kLines lines.
template <int64_t Parts, typename T, typename Visit>
HWY_INLINE void ForEachFloat(const Line line, const std::array<T*, kLines>& starts, Visit visit) {
  const int64_t group_size = (line.length * Parts + 1) * kGroup;  // Not a power of 2.
  for (int64_t i = 0; i < line.length; ++i) {
#pragma GCC unroll 16
    for (int64_t l = 0; l < kLines; ++l) {
      for (int64_t part = 0; part < Parts; ++part)
        visit(starts[l][(i * line.step) + part],
              (l / kGroup * group_size) + (((i * Parts) + part) * kGroup) + (l % kGroup));
    }
  }
}

template <typename T, int64_t InParts, int64_t OutParts>
class FourierKernel {
 public:
  explicit FourierKernel(const KernelSpec& spec, int64_t axis, const Shape& lines)
      : in_(spec.inputs[0], axis),
        out_(spec.outputs[0], axis),
        starts_(lines, {spec.inputs[0].strides, spec.outputs[0].strides}),
        inverse_(IntAttribute(spec.attributes, "inverse", 0) != 0),
        scale_(FloatAttribute(spec.attributes, "scale", 1)) {}

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    const ScratchSpace scratch((VectorsOf(in_) + VectorsOf(out_)) * kLines *
                               int64_t{sizeof(double)});
    std::array<T*, kLines> from{};
    std::array<T*, kLines> to{};
    int64_t count = 0;
    starts_.ForEachElement([&](const RowWalk::Offsets& at) {
      from[count] = reinterpret_cast<T*>(data[0]) + (at[0] * InParts);
      to[count] = reinterpret_cast<T*>(data[1]) + (at[1] * OutParts);
      count = (count + 1) % kLines;
      if (count == 0) Transform(from, to, scratch.data());
    });
    if (count == 0) return;
    for (int64_t l = count; l < kLines; ++l) {  // Lines that are missing repeat the first.
      from[l] = from[0];
      to[l] = to[0];
    }
    Transform(from, to, scratch.data());
  }

 private:
  static int64_t VectorsOf(const Line& line) { return (line.length * line.parts) + 1; }

  HWY_NOINLINE void Transform(const std::array<T*, kLines> from, const std::array<T*, kLines> to,
                              std::byte* scratch) const {
    auto* given = reinterpret_cast<double*>(scratch);
    double* results = given + (VectorsOf(in_) * kLines);
    ForEachFloat<InParts>(in_, from, [given](T x, int64_t at) { given[at] = x; });
    const auto length = static_cast<int>(std::max(in_.length, out_.length));
    for (int64_t l = 0; l < kLines; l += kGroup) {
      const auto* x = reinterpret_cast<std::conditional_t<InParts == 1, Lanes, Pairs>*>(
          given + (l * VectorsOf(in_)));
      auto* y = reinterpret_cast<std::conditional_t<OutParts == 1, Lanes, Pairs>*>(
          results + (l * VectorsOf(out_)));
      if constexpr (InParts == 2) {
        if (inverse_) fft_->inv(y, x, length);
      }
      if constexpr (OutParts == 2) {
        if (!inverse_) fft_->fwd(y, x, length);
      }
    }
    ForEachFloat<OutParts>(out_, to, [results, scale = scale_](T& y, int64_t at) {
      y = static_cast<T>(results[at] * scale);
    });
  }

  using Fft = Eigen::internal::kissfft_impl<Lanes>;

  Line in_;
  Line out_;
  RowWalk starts_;
  bool inverse_;
  double scale_;
  std::shared_ptr<Fft> fft_ = std::make_shared<Fft>();  // It keeps its tables.
};

template <typename T>
Kernel MakeFourierOf(const KernelSpec& spec) {
  const int64_t axis = IntAttribute(spec.attributes, "axis");
  Shape lines = spec.outputs[0].box.shape;
  lines[axis] = 1;
  if (IsReal(spec.inputs[0].whole.dtype)) return FourierKernel<T, 1, 2>(spec, axis, lines);
  if (IsReal(spec.outputs[0].whole.dtype)) return FourierKernel<T, 2, 1>(spec, axis, lines);
  return FourierKernel<T, 2, 2>(spec, axis, lines);
}

Kernel MakeFourier(const KernelSpec& spec) {
  const bool single = PartOf(spec.outputs[0].whole.dtype) == DType::kFloat32;
  return single ? MakeFourierOf<float>(spec) : MakeFourierOf<double>(spec);
}

}  // namespace
}  // namespace partita::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace partita {

HWY_EXPORT(MakeFourier);

KernelTable FourierKernels() {
  return {
      {"Fourier", [](const KernelSpec& spec) { return HWY_DYNAMIC_DISPATCH(MakeFourier)(spec); }}};
}

}  // namespace partita
#endif
