// RoiAlign: each cell of a region is the mean, or the greatest term, of bilinear samples within it.
#include <algorithm>
#include <array>
#include <cmath>

#include "engine/kernels/rows.h"

namespace partita {
namespace {

// One sample along one dimension: two pixels' offsets and weights, which are 0 outside the image.
template <typename T>
struct Between {
  std::array<int64_t, 2> offsets{};
  std::array<T, 2> weights{};
};

template <typename T>
class RoiPool {
 public:
  explicit RoiPool(const KernelSpec& spec)
      : images_(spec.inputs[0].window()),
        number_step_(spec.inputs[1].strides[0]),
        regions_(spec.inputs[2].strides),
        shape_(spec.outputs[0].box.shape),
        scale_(static_cast<T>(FloatAttribute(spec.attributes, "spatial_scale", 1))),
        ratio_(IntAttribute(spec.attributes, "sampling_ratio", 0)),
        shifts_(TextAttribute(spec.attributes, "coordinate_transformation_mode", "") !=
                "output_half_pixel"),
        greatest_(TextAttribute(spec.attributes, "mode", "") == "max") {}

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    T* y = reinterpret_cast<T*>(data[3]);
    for (int64_t r = 0; r < shape_[0]; ++r) {
      const int64_t image = reinterpret_cast<const int64_t*>(data[1])[r * number_step_];
      if (image < 0 || image >= images_.shape[0]) ThrowOutOfRange(image, images_.shape[0]);
      const T* corners = reinterpret_cast<const T*>(data[2]) + (r * regions_[0]);
      const std::vector<Between<T>> rows =
          Samples(2, corners[regions_[1]], corners[3 * regions_[1]]);
      const std::vector<Between<T>> columns = Samples(3, corners[0], corners[2 * regions_[1]]);
      const size_t height = rows.size() / shape_[2];
      const size_t width = columns.size() / shape_[3];
      for (int64_t c = 0; c < shape_[1]; ++c) {
        const T* x = reinterpret_cast<const T*>(data[0]) + (image * images_.strides[0]) +
                     (c * images_.strides[1]);
        for (int64_t cell = 0; cell < shape_[2] * shape_[3]; ++cell) {
          *y++ = Pooled(x, std::span(rows).subspan(cell / shape_[3] * height, height),
                        std::span(columns).subspan(cell % shape_[3] * width, width));
        }
      }
    }
  }

 private:
  // The samples of all cells along a dimension, equally many for each.
  std::vector<Between<T>> Samples(size_t dim, T from, T to) const {
    constexpr T kMostSamples = 1 << 14;
    const T start = (from * scale_) - (shifts_ ? T{0.5} : 0);
    const T length = (to * scale_) - (shifts_ ? T{0.5} : 0) - start;
    const T cell = (shifts_ ? length : std::max<T>(length, 1)) / static_cast<T>(shape_[dim]);
    const T each = ratio_ > 0 ? static_cast<T>(ratio_) : std::max<T>(std::ceil(cell), 0);
    if (!(each <= kMostSamples))
      throw InputError("a region from {} to {} needs too many samples", from, to);
    const auto count = static_cast<int64_t>(each);
    const int64_t size = images_.shape[dim];
    std::vector<Between<T>> samples(count * shape_[dim]);
    for (int64_t s = 0; s < std::ssize(samples); ++s) {
      const int64_t which = s / count;
      const T at = start + (static_cast<T>(which) * cell) +
                   ((static_cast<T>(s % count) + T{0.5}) * cell / each);
      if (!(at >= -1 && at <= static_cast<T>(size))) continue;
      const T inside = std::clamp<T>(at, 0, static_cast<T>(size - 1));
      const auto low = static_cast<int64_t>(inside);
      const T share = inside - static_cast<T>(low);
      samples[s] = {
          {low * images_.strides[dim], std::min(low + 1, size - 1) * images_.strides[dim]},
          {1 - share, share}};
    }
    return samples;
  }

  T Pooled(const T* x, std::span<const Between<T>> rows,
           std::span<const Between<T>> columns) const {
    if (rows.empty() || columns.empty()) return 0;
    T result = greatest_ ? std::numeric_limits<T>::lowest() : 0;
    for (const Between<T>& row : rows) {
      for (const Between<T>& column : columns) {
        for (int corner = 0; corner < 4; ++corner) {
          const T term = row.weights[corner / 2] * column.weights[corner % 2] *
                         x[row.offsets[corner / 2] + column.offsets[corner % 2]];
          result = greatest_ ? std::max(result, term) : result + term;
        }
      }
    }
    return greatest_ ? result : result / static_cast<T>(rows.size() * columns.size());
  }

  Window images_;
  int64_t number_step_;
  Shape regions_;  // Their strides.
  Shape shape_;
  T scale_;
  int64_t ratio_;
  bool shifts_;
  bool greatest_;
};

Kernel MakeRoiPool(const KernelSpec& spec) {
  return spec.outputs[0].whole.dtype == DType::kFloat32 ? Kernel(RoiPool<float>(spec))
                                                        : RoiPool<double>(spec);
}

}  // namespace

KernelTable RoiKernels() { return {{"RoiPool", MakeRoiPool}}; }

}  // namespace partita
