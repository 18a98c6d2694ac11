// Elementwise operators that are made of others.
#include <cmath>
#include <limits>
#include <numbers>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

const Term& Floats(const Call& call) {
  CommonDType({{call[0].dtype(), {}}}, IsFloat);
  return call[0];
}

Term Softplus(const Term& x) {
  return x.Map("Relu") + x.Map("Abs").Map("Neg").Map("Exp").Map("Log1p");
}

Term HardSigmoid(const Term& x, double alpha, double beta) {
  return Min((x * alpha + beta).Map("Relu"), 1.0);
}

Term Swish(const Call& call) {
  const double alpha = call.Float("alpha", 1);
  return call[0] * (alpha == 1 ? call[0] : call[0] * alpha).Map("Sigmoid");
}

constexpr double kGeluSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

// Not by 1 + erf or 1 + tanh, which lose all digits far below 0.
Term Gelu(const Call& call) {
  const Term& x = call[0];
  if (call.Choice("approximate", {"none", "tanh"}) == "none")
    return (x * (-1 / std::numbers::sqrt2)).Map("Erfc") * x * 0.5;
  return ((x * x * (kGeluCubic * kGeluSlope) + kGeluSlope) * x).Map("Sigmoid") * x;
}

template <Term (*Gate)(const Call&)>
Terms ExpandGated(const Call& call) {
  if (call[0].shape() != call[1].shape()) {
    throw InputError("its inputs have the shapes {} and {}", ToString(call[0].shape()),
                     ToString(call[1].shape()));
  }
  return {Gate(call) * call[1]};
}

Terms ExpandElu(const Call& call) {
  const Term& x = call[0];
  return {Where(Less(x, 0.0), x.Map("Expm1") * call.Float("alpha", 1), x)};
}

Terms ExpandSelu(const Call& call) {
  const Term elu = Apply("Elu", {call[0]}, {{"alpha", call.Float("alpha", 1.6732632423543772)}});
  return {elu * call.Float("gamma", 1.0507009873554805)};
}

Terms ExpandCelu(const Call& call) {
  const Term& x = call[0];
  const double alpha = call.Float("alpha", 1);
  return {Where(Less(x, 0.0), (x / alpha).Map("Expm1") * alpha, x)};
}

Terms ExpandLeakyRelu(const Call& call) {
  const Term& x = Floats(call);
  return {Where(Less(x, 0.0), x * call.Float("alpha", 0.01), x)};
}

Terms ExpandPRelu(const Call& call) {
  return {Where(Less(call[0], 0.0), call[0] * call[1], call[0])};
}

Terms ExpandThresholdedRelu(const Call& call) {
  return {Where(Less(call.Float("alpha", 1), Floats(call)), call[0], 0.0)};
}

Terms ExpandHardSigmoid(const Call& call) {
  return {HardSigmoid(Floats(call), call.Float("alpha", 0.2), call.Float("beta", 0.5))};
}

Terms ExpandHardSwish(const Call& call) {
  return {call[0] * HardSigmoid(Floats(call), 1.0 / 6, 0.5)};
}

Terms ExpandMish(const Call& call) { return {call[0] * Softplus(call[0]).Map("Tanh")}; }

Terms ExpandSoftsign(const Call& call) { return {call[0] / (Floats(call).Map("Abs") + 1.0)}; }

Terms ExpandShrink(const Call& call) {
  const Term x = IsFloat(call[0].dtype()) ? call[0] : call[0].Cast(DType::kFloat64);
  const double bias = call.Float("bias", 0);
  const double lambda = call.Float("lambd", 0.5);
  return {Where(Less(x, -lambda), x + bias, Where(Less(lambda, x), x - bias, 0.0))
              .Cast(call[0].dtype())};
}

// Before opset 11, the bounds are attributes.
Terms ExpandClip(const Call& call) {
  Term x = call[0];
  if (call.attributes.contains("min")) x = Max(x, call.Float("min"));
  if (call.Has(1)) x = Max(x, call[1]);
  if (call.attributes.contains("max")) x = Min(x, call.Float("max"));
  return {call.Has(2) ? Min(x, call[2]) : x};
}

Terms ExpandIsInf(const Call& call) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Term& x = Floats(call);
  const bool positive = call.Flag("detect_positive", true);
  const bool negative = call.Flag("detect_negative", true);
  if (positive == negative) return {positive ? Equal(x.Map("Abs"), kInfinity) : Less(x, x)};
  return {Equal(x, positive ? kInfinity : -kInfinity)};
}

// By its parts, the gradient would keep four tensors from the forward pass instead of one.
Gradients GeluGradient(const Backward& call) {
  const Term& x = call[0];
  if (call.Choice("approximate", {"none", "tanh"}) == "none") {
    const Term below = (x * (-1 / std::numbers::sqrt2)).Map("Erfc") * 0.5;
    const Term density =
        (x * x * -0.5).Map("Exp") * (std::numbers::inv_sqrtpi / std::numbers::sqrt2);
    return {(density * x + below) * call.dy()};
  }
  const Term square = x * x;
  const Term gate = ((square * (kGeluCubic * kGeluSlope) + kGeluSlope) * x).Map("Sigmoid");
  const Term inner = (square * (3 * kGeluCubic * kGeluSlope) + kGeluSlope) * x;
  return {((1.0 - gate) * inner + 1.0) * gate * call.dy()};
}

// The parts of these two have a kink at 0.
Gradients SoftplusGradient(const Backward& call) { return {call.dy() * call[0].Map("Sigmoid")}; }

Gradients MishGradient(const Backward& call) {
  const Term gate = Softplus(call[0]).Map("Tanh");
  return {call.dy() * (gate + (1.0 - gate * gate) * call[0].Map("Sigmoid") * call[0])};
}

// In the parts of these two, the branch that is not taken overflows.
Gradients EluGradient(const Backward& call) {
  return {call.dy() * Where(Less(call[0], 0.0), call[0].Map("Exp") * call.Float("alpha", 1), 1.0)};
}

Gradients CeluGradient(const Backward& call) {
  return {call.dy() * (Min(call[0], 0.0) / call.Float("alpha", 1)).Map("Exp")};
}

}  // namespace

std::vector<OpDef> ActivationOps() {
  const Example one = {{F32({6, 5})}};
  const Example two = {{F32({6, 5}), F32({5})}};
  const Example gated = {{F32({6, 5}), F32({6, 5})}};

  OpDef cast_like =
      Composed("CastLike", [](const Call& call) { return Terms{call[0].Cast(call[1].dtype())}; },
               {{F32({6, 5}), I64({})}}, {"saturate", "round_mode"});
  cast_like.takes_half = cast_like.rounds_on_purpose = true;
  cast_like.value_inputs = 1;
  OpDef selu = Composed("Selu", ExpandSelu, one, {"alpha", "gamma"});
  selu.oldest_opset = 6;
  OpDef prelu = Composed("PRelu", ExpandPRelu, two);
  prelu.oldest_opset = 7;

  return {
      cast_like,
      selu,
      prelu,
      WithGradient(Composed("Celu", ExpandCelu, one, {"alpha"}), CeluGradient),
      Composed("Clip", ExpandClip, {{F32({6, 5}), F32({}), F32({})}}, {"min", "max"}, 2),
      WithGradient(Composed("Elu", ExpandElu, one, {"alpha"}), EluGradient),
      Composed("GeGLU", ExpandGated<Gelu>, gated, {"approximate"}),
      WithGradient(Composed("Gelu", [](const Call& call) { return Terms{Gelu(call)}; }, one,
                            {"approximate"}),
                   GeluGradient),
      Composed("HardSigmoid", ExpandHardSigmoid, one, {"alpha", "beta"}),
      Composed("HardSwish", ExpandHardSwish, one),
      Composed("IsInf", ExpandIsInf, one, {"detect_negative", "detect_positive"}),
      Composed(
          "IsNaN", [](const Call& call) { return Terms{Equal(Floats(call), call[0]).Map("Not")}; },
          one),
      Composed("LeakyRelu", ExpandLeakyRelu, one, {"alpha"}),
      WithGradient(Composed("Mish", ExpandMish, one), MishGradient),
      Own(Composed(
          "NotEqual", [](const Call& call) { return Terms{Equal(call[0], call[1]).Map("Not")}; },
          two)),
      Composed(
          "Reciprocal", [](const Call& call) { return Terms{1.0 / Floats(call)}; }, one),
      Own(Composed(
          "Rsqrt", [](const Call& call) { return Terms{1.0 / call[0].Map("Sqrt")}; }, one)),
      Composed("Shrink", ExpandShrink, one, {"bias", "lambd"}),
      WithGradient(Composed(
                       "Softplus", [](const Call& call) { return Terms{Softplus(call[0])}; }, one),
                   SoftplusGradient),
      Composed("Softsign", ExpandSoftsign, one),
      Own(Composed(
          "Square", [](const Call& call) { return Terms{call[0] * call[0]}; }, one)),
      Composed("SwiGLU", ExpandGated<Swish>, gated, {"alpha"}),
      Composed("Swish", [](const Call& call) { return Terms{Swish(call)}; }, one, {"alpha"}),
      Composed("ThresholdedRelu", ExpandThresholdedRelu, one, {"alpha"})};
}

}  // namespace partita
