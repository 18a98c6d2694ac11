// Operators that scale each element by statistics along some axes. Along a cut axis, each statistic
// costs an all-reduce of one number for each row.
#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// Before opset 13, Softmax and its kin span every axis from `axis` on, which defaults to 1.
void UpgradeSoftmax(int64_t opset, Attributes& attributes) {
  if (opset >= 13) return;
  attributes.try_emplace("axis", 1);
  attributes["through_last_axis"] = 1;
}

Shape SoftmaxAxes(const Shape& shape, const Attributes& attributes) {
  Shape axes = {
      static_cast<int64_t>(NormalizeAxis(IntAttribute(attributes, "axis", -1), shape.size()))};
  if (IntAttribute(attributes, "through_last_axis", 0) != 0) {
    while (axes.back() + 1 < std::ssize(shape)) axes.push_back(axes.back() + 1);
  }
  return axes;
}

Signature InferSoftmax(const Types& inputs, Attributes& attributes) {
  CommonDType(inputs, IsFloat);
  return AlongAxes(inputs[0], SoftmaxAxes(inputs[0].shape, attributes), Factor::Kind::kWhole);
}

bool SoftmaxHasKernel(const Types& inputs, const Attributes& attributes) {
  const Shape& shape = inputs[0].shape;
  return inputs[0].dtype == DType::kFloat32 &&
         SoftmaxAxes(shape, attributes) == Shape{std::ssize(shape) - 1};
}

Term Shifted(const Term& x, const Shape& axes) {
  return (x - x.Reduce("ReduceMax", axes).Named("max")).Named("shift");
}

Terms ExpandSoftmax(const Call& call) {
  const Shape axes = SoftmaxAxes(call[0].shape(), call.attributes);
  const Term exp = Shifted(call[0], axes).Map("Exp");
  return {(exp / exp.Reduce("ReduceSum", axes).Named("sum")).Named("divide")};
}

// The largest elements' terms are 1, and are summed apart so that the small ones keep their digits.
Terms ExpandLogSoftmax(const Call& call) {
  const Shape axes = SoftmaxAxes(call[0].shape(), call.attributes);
  const Term shifted = Shifted(call[0], axes);
  const Term exp = shifted.Map("Exp");
  const Term ones = exp.Map("Floor");
  const Term rest = (exp - ones).Reduce("ReduceSum", axes).Named("sum");
  return {shifted - (rest + (ones.Reduce("ReduceSum", axes).Named("ties") - 1.0)).Map("Log1p")};
}

Term SumAlong(const Backward& call, const Term& x) {
  return x.Reduce("ReduceSum", SoftmaxAxes(x.shape(), call.attributes));
}

Gradients SoftmaxGradient(const Backward& call) {
  return {(call.dy() - SumAlong(call, call.dy() * call.y())) * call.y()};
}

Gradients LogSoftmaxGradient(const Backward& call) {
  return {call.dy() - SumAlong(call, call.dy()) * call.y().Map("Exp")};
}

Terms ExpandHardmax(const Call& call) {
  const Shape axes = SoftmaxAxes(call[0].shape(), call.attributes);
  Shape rows(call[0].shape().begin(), call[0].shape().begin() + axes[0]);
  rows.push_back(NumElements({call[0].shape().begin() + axes[0], call[0].shape().end()}));
  const Term x = axes.size() > 1 ? call[0].Reshape(rows) : call[0];
  if (x.Size(axes[0]) == 0) return {call[0]};
  const Term chosen = Equal(x.Positions(axes[0]), Apply("ArgMax", {x}, {{"axis", axes[0]}}));
  return {chosen.Cast(x.dtype()).Reshape(call[0].shape())};
}

OpDef AlongAxis(std::string_view name, decltype(OpDef::expand) expand) {
  OpDef op = Composed(name, expand, {{F32({6, 5})}}, {"axis", "through_last_axis"});
  op.upgrade = UpgradeSoftmax;
  return op;
}

struct Moments {
  Term mean;
  Term centred;
  Term variance;
};

Moments MomentsOf(const Term& x, const Shape& axes) {
  const Term mean = x.Reduce("ReduceMean", axes).Named("mean");
  const Term centred = (x - mean).Named("centre");
  return {mean, centred,
          (centred * centred).Named("square").Reduce("ReduceMean", axes).Named("variance")};
}

Term InverseDeviation(const Call& call, const Term& variance) {
  return 1.0 / (variance + call.Float("epsilon", 1e-5)).Map("Sqrt");
}

// The scale must not make the result larger than x.
Term Scaled(const Term& x, const Term& scale) {
  const Term scaled = (x * scale.Cast(x.dtype())).Named("scale");
  if (scaled.shape() == x.shape()) return scaled;
  throw InputError("the scale {} does not fit {}", ToString(scale.shape()), ToString(x.shape()));
}

Term Biased(const Term& x, const Term& bias) { return (x + bias.Cast(x.dtype())).Named("bias"); }

Terms ExpandLayerNormalization(const Call& call) {
  const Term x = call[0].Widened();
  const Moments moments = MomentsOf(x, x.AxesFrom(x.Axis(call.Int("axis", -1))));
  const Term inverse = InverseDeviation(call, moments.variance);
  const Term y = Scaled(moments.centred * inverse, call[1]);
  const DType stash = DTypeAttribute(call.attributes, "stash_type", DType::kFloat32);
  return {(call.Has(2) ? Biased(y, call[2]) : y).Cast(call[0].dtype()), moments.mean.Cast(stash),
          inverse.Cast(stash)};
}

// The statistics are computed again, a row at a time, so that only x is kept from the forward pass.
Gradients LayerNormalizationGradient(const Backward& call) {
  const Term& x = call[0];
  const auto other_dtype = [&](const Term& input) { return input.dtype() != x.dtype(); };
  if (std::ranges::any_of(call.seeds | std::views::drop(1), &std::optional<Term>::has_value) ||
      IsHalf(x.dtype()) || std::ranges::any_of(call.All(), other_dtype)) {
    return {};
  }
  const Shape axes = x.AxesFrom(x.Axis(call.Int("axis", -1)));
  const Moments moments = MomentsOf(x, axes);
  const Term inverse = InverseDeviation(call, moments.variance);
  const Term standard = moments.centred * inverse;
  const Term scaled = call.dy() * call[1];
  const Term along = (standard * scaled).Reduce("ReduceMean", axes);
  return {(scaled - standard * along - scaled.Reduce("ReduceMean", axes)) * inverse,
          call.dy() * standard, call.dy()};
}

Terms ExpandRmsNormalization(const Call& call) {
  const Term x = call[0].Widened();
  const Term power = (x * x).Reduce("ReduceMean", x.AxesFrom(x.Axis(call.Int("axis", -1))));
  return {Scaled(x * InverseDeviation(call, power), call[1]).Cast(call[1].dtype())};
}

// One number for each channel of x, shaped to broadcast against it.
Term ByChannel(const Term& values, const Term& x) {
  if (values.shape() != Shape{x.Size(1)}) {
    throw InputError("it needs one value for each of {} channels, not {}", x.Size(1),
                     ToString(values.shape()));
  }
  return values.Cast(x.dtype()).Before(x.dims() - 2);
}

Term Standardised(const Call& call, const Term& x, const Shape& axes) {
  const Moments moments = MomentsOf(x, axes);
  return moments.centred * InverseDeviation(call, moments.variance);
}

Terms ExpandBiasAdd(const Call& call) { return {call[0] + ByChannel(call[1], call[0])}; }

Terms ExpandInstanceNormalization(const Call& call) {
  const Term y = Standardised(call, call[0], call[0].AxesFrom(2));
  return {Biased(Scaled(y, ByChannel(call[1], y)), ByChannel(call[2], y))};
}

// Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
Terms ExpandGroupNormalization(const Call& call) {
  const Term& x = call[0];
  const int64_t groups = call.Int("num_groups");
  if (groups < 1 || x.Size(1) % groups != 0)
    throw InputError("{} channels do not make {} groups", x.Size(1), groups);
  Shape shape = x.shape();
  shape[1] /= groups;
  shape.insert(shape.begin() + 1, groups);
  const Term grouped = x.Reshape(shape);
  const auto fitted = [&](const Term& values) {
    return values.Reshape({groups, values.shape() == Shape{groups} ? 1 : shape[2]})
        .Before(x.dims() - 2);
  };
  const Term y = Standardised(call, grouped, grouped.AxesFrom(2));
  return {Biased(Scaled(y, fitted(call[1])), fitted(call[2])).Reshape(x.shape())};
}

Terms ExpandBatchNormalization(const Call& call) {
  const bool training = call.Flag("training_mode");
  if (!call.Flag("spatial", true) || (!training && call.Int("num_outputs", 1) > 1)) {
    throw InputError("Partita has only its spatial form, and for training only that of opset 14");
  }
  const Term x = call[0].dims() == 1 ? call[0].Widened().Before(1) : call[0].Widened();
  const auto finish = [&](const Term& centred, const Term& variance) {
    const Term y = Scaled(centred, ByChannel(call[1], x) * InverseDeviation(call, variance));
    return Biased(y, ByChannel(call[2], x)).Cast(call[0].dtype()).Reshape(call[0].shape());
  };
  if (!training) return {finish(x - ByChannel(call[3], x), ByChannel(call[4], x))};
  Shape axes = x.AxesFrom(1);
  axes[0] = 0;
  const Moments moments = MomentsOf(x, axes);
  const double momentum = call.Float("momentum", 0.9);
  const auto running = [&](const Term& old, const Term& now) {
    return (old.Cast(x.dtype()) * momentum + now.Reshape(old.shape()) * (1 - momentum))
        .Cast(old.dtype());
  };
  return {finish(moments.centred, moments.variance), running(call[3], moments.mean),
          running(call[4], moments.variance)};
}

Terms ExpandMeanVarianceNormalization(const Call& call) {
  const Shape axes = call.Ints("axes", Shape{0, 2, 3});
  const Moments moments = MomentsOf(call[0], axes.empty() ? call[0].AxesFrom(0) : axes);
  return {moments.centred / (moments.variance.Map("Sqrt") + call.Float("epsilon", 1e-9))};
}

Terms ExpandLpNormalization(const Call& call) {
  const int64_t p = call.Int("p", 2);
  if (p != 1 && p != 2) throw InputError("p is 1 or 2, not {}", p);
  const Term norm = call[0].Reduce(p == 1 ? "ReduceL1" : "ReduceL2", {call.Int("axis", -1)});
  return {call[0] / Where(Equal(norm, 0.0), 1.0, norm)};
}

Terms ExpandLrn(const Call& call) {
  const Term& x = call[0];
  const int64_t size = call.Int("size");
  const Term sum = Apply("Pool", {x * x},
                         {{"axis", 1},
                          {"mode", "sum"},
                          {"window", size},
                          {"pads", Shape{(size - 1) / 2, size / 2}},
                          {"count", x.Size(1)}});
  const Term base =
      sum * (call.Float("alpha", 1e-4) / static_cast<double>(size)) + call.Float("bias", 1);
  return {x / Binary("Pow", base, call.Float("beta", 0.75))};
}

}  // namespace

std::vector<OpDef> NormalizeOps() {
  OpDef softmax = AlongAxis("Softmax", ExpandSoftmax);
  softmax.infer = InferSoftmax;
  softmax.has_kernel = SoftmaxHasKernel;
  softmax.gradient = SoftmaxGradient;
  softmax.ops_per_element = 30;
  softmax.tiling = Tiling::kRows;
  softmax.in_place = softmax.cuts_in_parts = true;

  const TensorType images = F32({4, 6, 5});
  const TensorType channels = F32({6});
  OpDef batch = Composed("BatchNormalization", ExpandBatchNormalization,
                         {{images, channels, channels, channels, channels}},
                         {"epsilon", "momentum", "training_mode", "spatial", "num_outputs"});
  batch.oldest_opset = 7;
  batch.trained_inputs = 3;
  return {softmax,
          WithGradient(AlongAxis("LogSoftmax", ExpandLogSoftmax), LogSoftmaxGradient),
          AlongAxis("Hardmax", ExpandHardmax),
          TakingHalf(batch),
          Own(Composed("BiasAdd", ExpandBiasAdd, {{images, channels}})),
          WithGradient(TakingHalf(Composed("LayerNormalization", ExpandLayerNormalization,
                                           {{F32({6, 5}), F32({5}), F32({5})}},
                                           {"axis", "epsilon", "stash_type", "num_outputs"}, 1)),
                       LayerNormalizationGradient),
          TakingHalf(Composed("RMSNormalization", ExpandRmsNormalization, {{F32({6, 5}), F32({5})}},
                              {"axis", "epsilon", "stash_type"})),
          Composed("InstanceNormalization", ExpandInstanceNormalization,
                   {{images, channels, channels}}, {"epsilon"}),
          Composed("GroupNormalization", ExpandGroupNormalization,
                   {{images, channels, channels}, {{"num_groups", 3}}},
                   {"epsilon", "num_groups", "stash_type"}),
          Composed("MeanVarianceNormalization", ExpandMeanVarianceNormalization,
                   {{images}, {{"axes", Shape{0, 2}}}}, {"axes", "epsilon"}),
          Composed("LpNormalization", ExpandLpNormalization, {{F32({6, 5})}}, {"axis", "p"}),
          Composed("LRN", ExpandLrn, {{images}, {{"size", 3}, {"alpha", 0.5}}},
                   {"alpha", "beta", "bias", "size"})};
}

}  // namespace partita
