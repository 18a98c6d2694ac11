// The layers that newer language models have in the place of attention and of one dense network.
#include <cmath>

#include "graph/define/body.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// [batch, steps, heads * width] as [steps, batch, wanted, rows, width]. Of fewer heads than are
// wanted each is repeated, and of more there are several rows.
Term InHeads(const Term& x, int64_t heads, int64_t wanted) {
  if (x.dims() != 3 || heads < 1 || x.Size(2) % heads != 0 ||
      std::max(heads, wanted) % std::min(heads, wanted) != 0)
    throw InputError("{} does not have {} heads that {} heads of state can share",
                     ToString(x.shape()), heads, wanted);
  const int64_t width = x.Size(2) / heads;
  const Shape outer = {x.Size(1), x.Size(0)};
  return x.Cast(x.dtype() == DType::kFloat64 ? x.dtype() : DType::kFloat32)
      .Transpose({1, 0, 2})
      .Reshape({outer[0], outer[1], heads, 1, width})
      .Expand({outer[0], outer[1], heads, std::max<int64_t>(wanted / heads, 1), width})
      .Reshape({outer[0], outer[1], wanted, std::max<int64_t>(heads / wanted, 1), width});
}

Terms ExpandLinearAttention(const Call& call) {
  const std::string rule = call.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (call.Has(4) != rule.starts_with("gated") || call.Has(5) != rule.ends_with("delta"))
    throw InputError(
        "the rule \"{}\" takes a decay only if it is gated, and a beta only if it is a delta rule",
        rule);
  const int64_t heads =
      call.Int("v_num_heads", 0) == 0 ? call.Int("kv_num_heads") : call.Int("v_num_heads");
  if (heads < 1 || heads > call[2].Size(-1)) throw InputError("it cannot have {} heads", heads);
  ScanOperands loop = {.turns = call[0].Size(1),
                       .sliced = {InHeads(call[0], call.Int("q_num_heads"), heads),
                                  InHeads(call[1], call.Int("kv_num_heads"), heads),
                                  InHeads(call[2], heads, heads)}};
  const Term key = loop.sliced[1];
  if (call.Has(4)) loop.sliced.push_back(InHeads(call[4], heads, heads).Transposed().Map("Exp"));
  if (call.Has(5)) loop.sliced.push_back(InHeads(call[5], call[5].Size(-1), heads));
  loop.states = {call.Has(3) ? call[3].Cast(key.dtype())
                             : key.Like(0).Expand(
                                   {key.Size(1), heads, key.Size(-1), loop.sliced[2].Size(-1)})};
  const Terms results = ApplyScan(call.body, loop, [&](Graph& /*body*/, const Terms& in) {
    const Term decayed = call.Has(4) ? in[0] * in[4] : in[0];
    const Term value = call.Has(5) ? in.back() * (in[3] - Binary("MatMul", in[2], decayed)) : in[3];
    const Term state = decayed + (in[2].Transposed() * value);
    return Terms{state, Binary("MatMul", in[1], state), state};
  });
  const double scale =
      call.Float("scale", 0) == 0 ? 1 / std::sqrt(key.Size(-1)) : call.Float("scale");
  const Term& y = results[1];
  const DType of_state = call[call.Has(3) ? 3 : 0].dtype();
  return {(y * scale)
              .Reshape({y.Size(0), y.Size(1), heads * y.Size(3) * y.Size(4)})
              .Transpose({1, 0, 2})
              .Cast(call[0].dtype()),
          results[0].Cast(of_state), results[2].Transpose({1, 0, 2, 3, 4}).Cast(of_state)};
}

Terms ExpandCausalConv(const Call& call) {
  const Term& x = call[0];
  const int64_t dilation = call.Int("dilation", 1);
  const int64_t taps = call[1].Size(-1);
  if (x.dims() != 3 || call[1].shape() != Shape{x.Size(1), 1, taps} || taps < 1 || dilation < 1 ||
      dilation > kMaxElements / taps)
    throw InputError("weights {} with the dilation {} do not fit {}", ToString(call[1].shape()),
                     dilation, ToString(x.shape()));
  const Shape kept = {x.Size(0), x.Size(1), (taps - 1) * dilation};
  const Term all = Concat({call.Has(3) ? call[3].Reshape(kept) : x.Like(0).Expand(kept), x}, 2);
  Terms operands = {all, call[1]};
  if (call.Has(2)) operands.push_back(call[2]);
  const Term y = NumElements(x.shape()) == 0
                     ? x
                     : Apply("Conv", operands, {{"group", x.Size(1)}, {"dilations", dilation}});
  const bool plain = call.Choice("activation", {"none", "silu", "swish"}) == "none";
  return {plain ? y : y.Map("Swish"), all.Slice(2, x.Size(2), all.Size(2))};
}

// [groups, columns, depth].
Term ExpertsOf(const Call& call) {
  if (call[0].dims() != 2 || call[1].dims() != 3 || call[2].dims() != 2 ||
      call[2].Size(0) != call[0].Size(0)) {
    throw InputError("rows {}, weights {} and indices {} do not fit each other",
                     ToString(call[0].shape()), ToString(call[1].shape()),
                     ToString(call[2].shape()));
  }
  return call.Flag("transB") ? call[1] : call[1].Transposed();
}

Terms WithGroupBias(const Call& call, const Term& y) {
  return {call.Has(3) ? y + Apply("Gather", {call[3], call[2]}) : y};
}

// Every row times every group, of which some are then chosen. That has a gradient.
Terms ExpandGroupedMatMul(const Call& call) {
  const Term all = Binary("MatMul", call[0], ExpertsOf(call).Transposed()).Transpose({1, 0, 2});
  return WithGroupBias(call,
                       Apply("GatherND", {all, CheckedIndices(call[2], call[1].Size(0)).Before(1)},
                             {{"batch_dims", 1}}));
}

Terms OnlyChosenGroups(const Call& call) {
  if (call[0].dtype() != DType::kFloat32 || NumElements(call[1].shape()) == 0) return {};
  const Term groups = CheckedIndices(call[2], call[1].Size(0));
  return WithGroupBias(call,
                       Apply("ExpertMatMul", {call[0].Unsqueeze({1}), ExpertsOf(call), groups}));
}

}  // namespace

std::vector<OpDef> MixerOps() {
  const TensorType packed = F32({5, 3, 8});
  const Attributes heads = {
      {"q_num_heads", 2}, {"kv_num_heads", 2}, {"update_rule", "linear"}, {"num_outputs", 2}};
  OpDef grouped = WithInputs(Composed("GroupedMatMul", ExpandGroupedMatMul,
                                      {{F32({6, 5}), F32({3, 5, 4}), I64({6, 2})}}, {"transB"}),
                             3, 4);
  grouped.shortcut = OnlyChosenGroups;
  return {grouped,
          WithInputs(TakingHalf(Composed("LinearAttention", ExpandLinearAttention,
                                         {{packed, packed, packed}, heads},
                                         {"q_num_heads", "kv_num_heads", "v_num_heads",
                                          "update_rule", "scale", "chunk_size", "num_outputs"})),
                     3, 6),
          WithInputs(
              Composed("CausalConvWithState", ExpandCausalConv, {{F32({2, 5, 6}), F32({5, 1, 3})}},
                       {"activation", "dilation", "num_outputs"}),
              2, 4)};
}

}  // namespace partita
