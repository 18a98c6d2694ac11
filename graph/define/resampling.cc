#include "graph/define/resampling.h"

#include <algorithm>
#include <cmath>

#include "tensor/error.h"

namespace partita {

Resampling::Resampling(const Attributes& attributes, int64_t size)
    : mode_(ChoiceAttribute(attributes, "mode", {"nearest", "linear", "cubic"})),
      rounding_(
          ChoiceAttribute(attributes, "nearest_mode",
                          {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"})),
      transformation_(ChoiceAttribute(
          attributes, "coordinate_transformation_mode",
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      size_(size),
      count_(IntAttribute(attributes, "count")),
      scale_(FloatAttribute(attributes, "scale")),
      region_(FloatsAttribute(attributes, "region", std::vector{0.0, 1.0})),
      cubic_(FloatAttribute(attributes, "cubic_coeff_a", -0.75)),
      sharpness_(IntAttribute(attributes, "antialias", 0) != 0 ? std::min(scale_, 1.0) : 1),
      excludes_outside_(IntAttribute(attributes, "exclude_outside", 0) != 0) {
  // The rounding of opset 10, by ONNX Runtime's name for it.
  if (rounding_ == "simple") rounding_ = scale_ < 1 ? "ceil" : "floor";
  const bool sound = size > 0 && region_.size() == 2 &&
                     std::isfinite(region_[0] + region_[1] + scale_) && scale_ > 0 &&
                     std::abs((scale_ * static_cast<double>(size)) - static_cast<double>(count_)) <=
                         1 + (1e-6 * static_cast<double>(count_));
  if (count_ != 0 && !sound)
    throw InputError("it cannot scale an axis of {} by {} to {}", size, scale_, count_);
}

double Resampling::Coordinate(double position) const {
  const auto size = static_cast<double>(size_);
  const auto count = static_cast<double>(count_);
  if (transformation_ == "asymmetric") return position / scale_;
  if (transformation_ == "tf_half_pixel_for_nn") return (position + 0.5) / scale_;
  if (transformation_ == "align_corners")
    return count_ == 1 ? 0 : position * (size - 1) / (count - 1);
  if (transformation_ == "tf_crop_and_resize") {
    const double along = count_ == 1 ? 0.5 : position / (count - 1);
    return (region_[0] + (along * (region_[1] - region_[0]))) * (size - 1);
  }
  if (transformation_ == "pytorch_half_pixel" && count_ == 1) return 0;
  const double centring =
      transformation_ == "half_pixel_symmetric" ? size / 2 * (1 - (count / (scale_ * size))) : 0;
  return centring + ((position + 0.5) / scale_) - 0.5;
}

// Enlarging by a power of two with the nearest element, as U-Nets do, needs no halo.
bool Resampling::Repeats() const {
  constexpr double kMostRepeats = 64;
  if (!nearest() || scale_ < 1 || scale_ > kMostRepeats || std::exp2(std::ilogb(scale_)) != scale_)
    return false;
  const auto times = static_cast<int64_t>(scale_);
  if (count_ != size_ * times || Coordinate(scale_) - Coordinate(0) != 1 ||
      transformation_ == "tf_crop_and_resize" || transformation_ == "align_corners") {
    return false;
  }
  return Nearest(Coordinate(0)) == 0 && Nearest(Coordinate(scale_ - 1)) == 0;
}

// The margin covers rounding, and taps past an end, which take the element at that end.
Reach Resampling::reach() const {
  if (count_ == 0) return {};
  if (Repeats()) return {count_, 1 / scale_};
  const double margin = Radius() + 1;
  const double first = Coordinate(0);
  return {count_, Coordinate(1) - first, first - margin, first + margin};
}

int64_t Resampling::Nearest(double coordinate) const {
  // A tie must not be decided by the last bit of a quotient.
  const double halves = std::round(2 * coordinate) / 2;
  const double x = std::abs(halves - coordinate) < 1e-9 ? halves : coordinate;
  if (rounding_ == "floor") return static_cast<int64_t>(std::floor(x));
  if (rounding_ == "ceil") return static_cast<int64_t>(std::ceil(x));
  return static_cast<int64_t>(rounding_ == "round_prefer_ceil" ? std::floor(x + 0.5)
                                                               : std::ceil(x - 0.5));
}

// The triangle, or Keys's cubic.
double Resampling::Weight(double distance) const {
  const double d = std::abs(distance) * sharpness_;
  if (mode_ == "linear") return std::max(1 - d, 0.0);
  if (d <= 1) return ((((cubic_ + 2) * d) - (cubic_ + 3)) * d * d) + 1;
  return d < 2 ? cubic_ * (d - 1) * (d - 2) * (d - 2) : 0;
}

std::vector<Tap> Resampling::TapsOf(int64_t position) const {
  const double x = Coordinate(static_cast<double>(position));
  if (transformation_ == "tf_crop_and_resize" && (x < 0 || x > static_cast<double>(size_ - 1)))
    return {};
  const auto inside = [&](int64_t at) { return std::clamp<int64_t>(at, 0, size_ - 1); };
  if (nearest()) return {{inside(Nearest(x)), 1}};
  std::vector<Tap> taps;
  double total = 0;
  for (auto at = static_cast<int64_t>(std::ceil(x - Radius()));
       static_cast<double>(at) <= x + Radius(); ++at) {
    const double weight = Weight(static_cast<double>(at) - x);
    if (weight == 0 || (excludes_outside_ && at != inside(at))) continue;
    taps.push_back({inside(at), weight});
    total += weight;
  }
  for (Tap& tap : taps) tap.weight /= total;
  return taps;
}

}  // namespace partita
