// ONNX's Fourier transforms, and the windows and filters that go with them. There a complex number
// is a last dimension of 2.
#include <cmath>
#include <numbers>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

Term WithLength(const Term& x, int64_t axis, int64_t length) {
  return x.Slice(axis, 0, length)
      .Pad(axis, 0, std::max<int64_t>(length - x.Size(axis), 0), x.Like(0));
}

Terms ExpandDft(const Call& call) {
  Term x = call[0];
  const int64_t axis = x.Axis(call.Int("axis", -2));
  const bool inverse = call.Flag("inverse");
  const bool half = call.Flag("onesided");
  const int64_t length =
      call.Int("dft_length", half && inverse ? 2 * (x.Size(axis) - 1) : x.Size(axis));
  if (length < 1 || length > kMaxElements || x.Size(-1) < 1 || x.Size(-1) > 2)
    throw InputError("it cannot transform {} with the length {}", ToString(x.shape()), length);
  if (axis + 1 == x.dims()) throw InputError("its last axis holds the parts of complex numbers");
  const bool real = half && !inverse && x.Size(-1) == 1;
  x = WithLength(x, axis, half && inverse ? (length / 2) + 1 : length);
  if (!real) x = Binary("Complex", x.Slice(-1, 0, 1), WithLength(x, -1, 2).Slice(-1, 1, 2));
  Term y = Apply("Fourier", {x},
                 {{"axis", axis},
                  {"inverse", inverse ? 1 : 0},
                  {"real_length", half && inverse ? length : 0},
                  {"scale", inverse ? 1 / static_cast<double>(length) : 1.0}});
  if (half && inverse) return {y};
  if (half) y = y.Slice(axis, 0, (length / 2) + 1);
  return {Concat({y.Real(), y.Imag()}, -1)};
}

// Before opset 20, the axis is an attribute with another default.
void UpgradeDft(int64_t opset, Attributes& attributes) {
  if (opset < 20) attributes.try_emplace("axis", 1);
}

Terms ExpandStft(const Call& call) {
  Term signal = call[0].dims() == 2 ? call[0].Before(1) : call[0];
  const int64_t step = call.Int("frame_step");
  const int64_t length = call.Int("frame_length", call.Has(1) ? call[1].Size(0) : signal.Size(1));
  if (signal.dims() != 3 || step < 1 || length < 1 || length > signal.Size(1) ||
      (call.Has(1) && call[1].shape() != Shape{length}))
    throw InputError("frames of {} in steps of {} do not fit {} and its window", length, step,
                     ToString(signal.shape()));
  const Term starts = Iota(call.body, ((signal.Size(1) - length) / step) + 1) *
                      Constant(call.body, DType::kInt64, {}, step);
  Term frames =
      Apply("Gather", {signal, starts.Before(1) + Iota(call.body, length)}, {{"axis", 1}});
  if (call.Has(1)) frames = frames * call[1].Before(1);
  return {Apply("DFT", {frames}, {{"onesided", call.Int("onesided", 1)}})};
}

// a0 - a1 cos(t) + a2 cos(2t), over one period.
Terms CosineWindow(const Call& call, double a0, double a1, double a2) {
  const int64_t size = call.Int("size");
  CheckShape({size});
  const auto period = static_cast<double>(call.Flag("periodic", true) ? size : size - 1);
  const Term t = Iota(call.body, size).Cast(DType::kFloat64) * (2 * std::numbers::pi / period);
  const Term window = a0 - (t.Map("Cos") * a1) + ((t * 2.0).Map("Cos") * a2);
  return {window.Cast(DTypeAttribute(call.attributes, "output_datatype", DType::kFloat32))};
}

// Before opset 29, it has other coefficients.
void UpgradeHamming(int64_t opset, Attributes& attributes) {
  if (opset < 29) attributes.insert({{"alpha", 25.0 / 46}, {"beta", 21.0 / 46}});
}

// Triangles whose corners are evenly spaced on the mel scale, and rounded down to whole bins.
Terms ExpandMelWeights(const Call& call) {
  const int64_t mels = call.Int("num_mel_bins");
  const int64_t length = call.Int("dft_length");
  const auto rate = static_cast<double>(call.Int("sample_rate"));
  CheckShape({length, mels});
  const auto mel = [&](std::string_view name) { return std::log1p(call.Float(name) / 700); };
  const double step =
      (mel("upper_edge_hertz") - mel("lower_edge_hertz")) / static_cast<double>(mels + 2);
  const Term hertz =
      ((Iota(call.body, mels + 2).Cast(DType::kFloat64) * step) + mel("lower_edge_hertz"))
          .Map("Expm1") *
      700.0;
  const Term corners = (hertz * static_cast<double>(length + 1) / rate).Map("Floor");
  const Term bins = Iota(call.body, (length / 2) + 1).Cast(DType::kFloat64).Before(1);
  const Term centre = corners.Slice(0, 1, mels + 1);
  const Term foot =
      Where(Less(bins, centre), corners.Slice(0, 0, mels), corners.Slice(0, 2, mels + 2));
  const Term weights =
      Max(1.0 - ((bins - centre).Map("Abs") / Max((foot - centre).Map("Abs"), 1.0)), 0.0);
  return {weights.Cast(DTypeAttribute(call.attributes, "output_datatype", DType::kFloat32))};
}

OpDef WindowOp(std::string_view name, decltype(OpDef::expand) expand) {
  return WithSettings(Composed(name, expand, {{}, {{"size", 6}}}, {"periodic", "output_datatype"}),
                      {"size"});
}

}  // namespace

std::vector<OpDef> SignalOps() {
  OpDef dft = WithSettings(Composed("DFT", ExpandDft, {{F32({5, 6, 2})}}, {"inverse", "onesided"}),
                           {"dft_length", "axis"});
  dft.upgrade = UpgradeDft;
  OpDef hamming = WindowOp("HammingWindow", [](const Call& call) {
    return CosineWindow(call, call.Float("alpha", 0.54), call.Float("beta", 0.46), 0);
  });
  hamming.attributes.insert(hamming.attributes.end(), {"alpha", "beta"});
  hamming.upgrade = UpgradeHamming;
  const Attributes mel = {{"num_mel_bins", 5},
                          {"dft_length", 16},
                          {"sample_rate", 8000},
                          {"lower_edge_hertz", 0.0},
                          {"upper_edge_hertz", 4000.0}};
  return {
      dft,
      WithSettings(Composed("STFT", ExpandStft, {{F32({5, 14, 1}), F32({4})}, {{"frame_step", 2}}},
                            {"onesided"}, 1),
                   {"frame_step", "", "frame_length"}),
      WindowOp("HannWindow", [](const Call& call) { return CosineWindow(call, 0.5, 0.5, 0); }),
      hamming,
      WindowOp("BlackmanWindow",
               [](const Call& call) { return CosineWindow(call, 0.42, 0.5, 0.08); }),
      WithSettings(
          Composed("MelWeightMatrix", ExpandMelWeights, {{}, mel}, {"output_datatype"}),
          {"num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"})};
}

}  // namespace partita
