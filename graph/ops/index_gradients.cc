#include "graph/ops/index_gradients.h"

#include <string>

#include "graph/ops/families.h"

namespace partita {
namespace {

// `addressing` has the attributes that the two operators share.
Gradients ScatterGradient(const Backward& call, std::string_view scatter_op,
                          std::string_view gather_op, const Attributes& addressing) {
  const Term& x = call[0];
  const Term& updates = call[2];
  const Term& dy = call.dy();
  const auto gather = [&](const Term& from) {
    return Apply(gather_op, {from, call[1]}, addressing);
  };
  const auto scatter = [&](const Term& into, const Term& what, const std::string& reduction) {
    Attributes attributes = addressing;
    attributes["reduction"] = reduction;
    return Apply(scatter_op, {into, call[1], what}, attributes);
  };
  const std::string reduction = TextAttribute(call.attributes, "reduction", "none");
  if (reduction == "mean") return {};
  if (reduction == "none") return {scatter(dy, updates.Zeros(), "none"), std::nullopt, gather(dy)};
  if (reduction == "add") return {dy, std::nullopt, gather(dy)};
  if (reduction == "mul") {
    const Term scaled = dy * scatter(Nonzero(x), Nonzero(updates), "mul");
    const Term zeros = scatter(IsZero(x), IsZero(updates), "add");
    return {OtherFactors(x, scaled, zeros), std::nullopt,
            OtherFactors(updates, gather(scaled), gather(zeros))};
  }
  const Term stayed = Equal(x, call.y()).Cast(x.dtype());
  const Term won = Equal(updates, gather(call.y())).Cast(x.dtype());
  const Term share = dy / scatter(stayed, won, "add");
  return {stayed * share, std::nullopt, won * gather(share)};
}

}  // namespace

Gradients GatherGradient(const Backward& call) {
  const int64_t axis = call.Int("axis");
  return {Apply("SumAt", {call.dy(), call[1]}, {{"axis", axis}, {"size", call[0].Size(axis)}})};
}

Gradients SumAtGradient(const Backward& call) {
  return {Apply("Gather", {call.dy(), call[1]}, {{"axis", call.Int("axis")}})};
}

Gradients GatherElementsGradient(const Backward& call) {
  return {Apply("ScatterElements", {call[0].Zeros(), call[1], call.dy()},
                {{"axis", call.Int("axis")}, {"reduction", "add"}})};
}

// ScatterND has no batch dimensions, so the positions along them join the indices.
Gradients GatherNdGradient(const Backward& call) {
  const Term indices = call[1].Cast(DType::kInt64);
  Shape column = indices.shape();
  column.back() = 1;
  Terms addresses;
  for (int64_t d = 0; d < call.Int("batch_dims", 0); ++d)
    addresses.push_back(indices.Positions(d).Expand(column));
  addresses.push_back(indices);
  return {Apply("ScatterND", {call[0].Zeros(), Concat(addresses, -1), call.dy()},
                {{"reduction", "add"}})};
}

Gradients ScatterElementsGradient(const Backward& call) {
  return ScatterGradient(call, "ScatterElements", "GatherElements", {{"axis", call.Int("axis")}});
}

Gradients ScatterNdGradient(const Backward& call) {
  return ScatterGradient(call, "ScatterND", "GatherND", {});
}

}  // namespace partita
