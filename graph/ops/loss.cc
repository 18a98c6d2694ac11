// The two losses. The classes may be cut like any other dimension.
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

Term NegativeLogLikelihood(const Call& call, const Term& logarithms) {
  Shape samples = logarithms.shape();
  samples.erase(samples.begin() + logarithms.Axis(1));
  if (call[1].shape() != samples || !IsInteger(call[1].dtype())) {
    throw InputError("its targets must be integers of the shape {}", ToString(samples));
  }
  Term target = call[1].Cast(DType::kInt64);
  std::optional<Term> ignored;
  if (call.attributes.contains("ignore_index")) {
    ignored = Equal(target, Constant(call.body, DType::kInt64, {}, call.Int("ignore_index")));
    target = Where(*ignored, 0.0, target);
  }
  const auto counted = [&](const Term& x) { return ignored ? Where(*ignored, 0.0, x) : x; };
  Term loss = Apply("GatherElements", {logarithms, target.Unsqueeze({1})}, {{"axis", 1}})
                  .Squeeze(1)
                  .Map("Neg");
  const Term weight =
      call.Has(2) ? Apply("Gather", {call[2], target}) : loss.Like(1).Expand(samples);
  loss = counted(call.Has(2) ? loss * weight : loss);

  const std::string reduction = call.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return loss;
  const auto total = [](const Term& x) { return x.Reduce("ReduceSum", x.AxesFrom(0), false); };
  return reduction == "sum" ? total(loss) : total(loss) / total(counted(weight));
}

Terms ExpandSoftmaxCrossEntropy(const Call& call) {
  const Term logarithms = Apply("LogSoftmax", {call[0]}, {{"axis", 1}});
  return {NegativeLogLikelihood(call, logarithms), logarithms};
}

}  // namespace

std::vector<OpDef> LossOps() {
  const Example example = {{F32({6, 5}), I64({6}), F32({5})}, {{"reduction", "none"}}};
  return {Composed(
              "NegativeLogLikelihoodLoss",
              [](const Call& call) { return Terms{NegativeLogLikelihood(call, call[0])}; }, example,
              {"ignore_index", "reduction"}, 1),
          Composed("SoftmaxCrossEntropyLoss", ExpandSoftmaxCrossEntropy, example,
                   {"ignore_index", "reduction", "num_outputs"}, 1)};
}

}  // namespace partita
