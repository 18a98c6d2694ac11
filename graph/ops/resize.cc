// Resize, one axis at a time, by the one kernel Resample.
#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/define/resampling.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

const std::vector<std::string_view>& FilterAttributes() {
  static const std::vector<std::string_view> kNames = {
      "antialias",           "coordinate_transformation_mode",
      "cubic_coeff_a",       "exclude_outside",
      "extrapolation_value", "mode",
      "nearest_mode"};
  return kNames;
}

Signature InferResample(const Types& inputs, Attributes& attributes) {
  const Shape& shape = inputs[0].shape;
  const Resampling resampling(attributes,
                              shape[NormalizeAxis(IntAttribute(attributes, "axis"), shape.size())]);
  if (!resampling.nearest()) CommonDType(inputs, IsFloat);
  return Along(inputs[0], attributes, resampling.reach());
}

Gradients ResampleGradient(const Backward& call) {
  const int64_t axis = call.Int("axis");
  const Resampling resampling(call.attributes, call[0].Size(axis));
  std::vector<std::vector<Tap>> filters;
  for (int64_t i = 0; i < call.y().Size(axis); ++i) filters.push_back(resampling.TapsOf(i));
  return {GradientOfTaps(call, axis, filters)};
}

// A scale is stored as a float32, but means 0.9 or 1/3, and sizes and nearest elements follow from
// the last bit. This is the simplest fraction that is stored so, by continued fractions.
double Intended(double scale) {
  if (!(scale > 0 && scale <= kMaxElements)) return scale;
  std::pair<double, double> before = {1, 0};
  std::pair<double, double> fraction = {std::floor(scale), 1};
  const auto value = [&] { return fraction.first / fraction.second; };
  for (double rest = scale - fraction.first;
       rest > 0 && static_cast<float>(value()) != static_cast<float>(scale);) {
    const double term = std::floor(1 / rest);
    rest = (1 / rest) - term;
    before = std::exchange(fraction, {(term * fraction.first) + before.first,
                                      (term * fraction.second) + before.second});
  }
  return value();
}

// The scale and the new size of each axis.
std::vector<std::pair<double, int64_t>> Targets(const Call& call, const Shape& axes) {
  std::vector<double> scales = FloatsAttribute(call.attributes, "scales", std::vector<double>());
  Shape counts = call.Ints("sizes", Shape());
  if (scales.empty() == counts.empty() || scales.size() + counts.size() != axes.size()) {
    throw InputError("it needs either scales or sizes, one for each of {} axes", axes.size());
  }
  std::ranges::transform(scales, scales.begin(), Intended);
  const auto size = [&](size_t i) { return static_cast<double>(call[0].Size(axes[i])); };
  for (size_t i = 0; i < counts.size(); ++i)
    scales.push_back(static_cast<double>(counts[i]) / size(i));
  const std::string policy =
      call.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool common = !counts.empty() && policy != "stretch";
  if (common)
    scales.assign(axes.size(),
                  policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales));
  std::vector<std::pair<double, int64_t>> targets;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!counts.empty() && !common) {
      targets.emplace_back(scales[i], counts[i]);
      continue;
    }
    const double count = std::floor((scales[i] * size(i) * (1 + 1e-15)) + (common ? 0.5 : 0));
    if (!(count >= 0 && count <= kMaxElements))
      throw InputError("it cannot scale by {}", scales[i]);
    targets.emplace_back(scales[i], count);
  }
  return targets;
}

Terms ExpandResize(const Call& call) {
  const Shape axes = NormalizeAxes(call.Ints("axes", call[0].AxesFrom(0)), call[0].shape().size());
  const std::string transformation =
      TextAttribute(call.attributes, "coordinate_transformation_mode", "");
  const bool crops = transformation == "tf_crop_and_resize";
  const std::vector<double> region =
      crops ? FloatsAttribute(call.attributes, "roi") : std::vector<double>();
  if (crops && region.size() != 2 * axes.size())
    throw InputError("roi needs two numbers for each axis");
  const bool rounds =
      !IsFloat(call[0].dtype()) && TextAttribute(call.attributes, "mode", "nearest") != "nearest";
  Attributes attributes = call.attributes;
  std::erase_if(attributes, [](const auto& entry) {
    return std::ranges::count(FilterAttributes(), entry.first) == 0;
  });

  Term x = rounds ? call[0].Cast(DType::kFloat64) : call[0];
  const std::vector<std::pair<double, int64_t>> targets = Targets(call, axes);
  for (size_t i = axes.size(); i-- > 0;) {
    const auto [scale, count] = targets[i];
    const std::vector<double> part =
        crops ? std::vector{region[i], region[axes.size() + i]} : std::vector{0.0, 1.0};
    if (count == x.Size(axes[i]) && (scale == 1 || count == 0) && part == std::vector{0.0, 1.0})
      continue;
    attributes["axis"] = axes[i];
    attributes["scale"] = scale;
    attributes["count"] = count;
    attributes["region"] = part;
    x = Apply("Resample", {x}, attributes);
  }
  return {rounds ? x.Map("Round").Cast(call[0].dtype()) : x};
}

void AsUpsample(int64_t /*opset*/, Attributes& attributes) {
  attributes["coordinate_transformation_mode"] = "asymmetric";
  attributes["nearest_mode"] = "simple";
}

// In opset 10, Resize is Upsample, and its second input is the scales.
void UpgradeResize(int64_t opset, Attributes& attributes) {
  if (opset > 10) return;
  AsUpsample(opset, attributes);
  if (auto second = attributes.extract("roi")) attributes["scales"] = second.mapped();
}

std::vector<std::string_view> FilterAnd(std::vector<std::string_view> names) {
  names.insert(names.end(), FilterAttributes().begin(), FilterAttributes().end());
  return names;
}

}  // namespace

std::vector<OpDef> ResizeOps() {
  const Example example = {{F32({6, 5})}, {{"scales", std::vector{1.0, 1.8}}, {"mode", "linear"}}};
  return {{.name = "Resample",
           .domain = "partita",
           .attributes = FilterAnd({"axis", "scale", "count", "region"}),
           .infer = InferResample,
           .gradient = ResampleGradient,
           .ops_per_element = 60,
           .example = {{F32({6, 20})},
                       {{"axis", 1}, {"scale", 0.5}, {"count", 10}, {"mode", "cubic"}}}},
          {.name = "Resize",
           .settings = {"roi", "scales", "sizes"},
           .attributes = FilterAnd({"axes", "keep_aspect_ratio_policy"}),
           .expand = ExpandResize,
           .upgrade = UpgradeResize,
           .example = example},
          {.name = "Upsample",
           .settings = {"scales"},
           .attributes = FilterAttributes(),
           .expand = ExpandResize,
           .upgrade = AsUpsample,
           .example = example}};
}

}  // namespace partita
