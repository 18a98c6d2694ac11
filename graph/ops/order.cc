// Operators that depend on the order along an axis: running totals, and the largest k. Their
// kernels need that axis whole. To cut it, their parts fold it into as many blocks as there are
// pieces, work on each block, and exchange a few numbers for each.
#include <algorithm>
#include <limits>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// The axis becomes two: the blocks, and at least `shortest` places in each.
Term InBlocks(const Term& x, int64_t axis, int64_t pieces, int64_t shortest, const Term& filler) {
  const int64_t length = std::max({DivideUp(x.Size(axis), pieces), shortest, int64_t{1}});
  const int64_t blocks = std::max<int64_t>(DivideUp(x.Size(axis), length), 1);
  Shape shape = x.shape();
  shape[axis] = length;
  shape.insert(shape.begin() + axis, blocks);
  return x.Pad(axis, 0, (blocks * length) - x.Size(axis), filler).Reshape(shape);
}

Term Unblocked(const Term& x, int64_t axis) {
  Shape shape = x.shape();
  shape[axis] *= shape[axis + 1];
  shape.erase(shape.begin() + axis + 1);
  return x.Reshape(shape);
}

Signature InferScan(const Types& inputs, Attributes& attributes) {
  CommonDType(inputs, IsNumberOrComplex);
  const auto axis =
      static_cast<int64_t>(NormalizeAxis(IntAttribute(attributes, "axis"), inputs[0].shape.size()));
  attributes["axis"] = axis;
  return AlongAxes(inputs[0], {axis}, Factor::Kind::kWhole);
}

// Each block's running totals, combined with the total of the blocks before it.
template <Reduction R>
Terms ExpandScan(const Call& call) {
  constexpr bool kSum = R == Reduction::kSum;
  const Term& x = call[0];
  const int64_t axis = call.Int("axis");
  const auto scan = [&](const Term& of, int64_t along, bool exclusive) {
    return Apply(
        kSum ? "CumSum" : "CumProd", {of},
        {{"axis", along}, {"exclusive", exclusive ? 1 : 0}, {"reverse", call.Int("reverse", 0)}});
  };
  const Term blocks = InBlocks(x, axis, call.Int("pieces"), 1, x.Neutral(R));
  const Term totals = blocks.Reduce(kSum ? "ReduceSum" : "ReduceProd", {axis + 1}).Named("totals");
  const Term within = scan(blocks, axis + 1, call.Flag("exclusive")).Named("within");
  const Term result =
      Binary(kSum ? "Add" : "Mul", within, scan(totals, axis, true).Named("before"));
  return {Unblocked(result, axis).Slice(axis, 0, x.Size(axis))};
}

// For each element, the sum of `terms` over the outputs that it goes into.
Term OverLaterOutputs(const Backward& call, const Term& terms) {
  Attributes backwards = call.attributes;
  backwards.erase("pieces");
  backwards["reverse"] = call.Flag("reverse") ? 0 : 1;
  return Apply("CumSum", {terms}, backwards);
}

Gradients CumSumGradient(const Backward& call) { return {OverLaterOutputs(call, call.dy())}; }

// The first zero of a line is the one factor that cannot be divided out, and those after it do not
// matter.
Gradients CumProdGradient(const Backward& call) {
  const Term& x = call[0];
  Attributes along = {{"axis", call.Int("axis")}, {"reverse", call.Int("reverse", 0)}};
  const Term first = Equal(Apply("CumSum", {IsZero(x)}, along) * IsZero(x), 1.0);
  along["exclusive"] = call.Int("exclusive", 0);
  const Term without = Apply("CumProd", {Where(first, 1.0, x)}, along);
  return {Where(first, OverLaterOutputs(call, call.dy() * without),
                OverLaterOutputs(call, call.dy() * call.y()) / Nonzero(x))};
}

template <Reduction R>
OpDef Scan(std::string_view name) {
  return {.name = name,
          .settings = {"axis"},
          .attributes = {"exclusive", "reverse"},
          .infer = InferScan,
          .expand = ExpandScan<R>,
          .gradient = R == Reduction::kSum ? CumSumGradient : CumProdGradient,
          .ops_per_element = 20,
          .in_place = true,
          .cuts_in_parts = true,
          .example = {{F32({6, 5})}, {{"axis", 1}}}};
}

Signature InferLogCumSumExp(const Types& inputs, Attributes& attributes) {
  CommonDType(inputs, IsFloat);
  attributes.try_emplace("axis", 0);
  return InferScan(inputs, attributes);
}

// The sum over later outputs of dy exp(x - y), in logarithms so that nothing overflows. For that dy
// is shifted to be positive, and the shift's share is taken off again.
Gradients LogCumSumExpGradient(const Backward& call) {
  const Attributes backwards = {{"axis", call.Int("axis")},
                                {"reverse", call.Flag("reverse") ? 0 : 1}};
  const auto part = [&](const Term& positive) {
    return (call[0] + Apply("LogCumSumExp", {positive.Map("Log") - call.y()}, backwards))
        .Map("Exp");
  };
  const Term size =
      call.dy().Map("Abs").Reduce("ReduceMax", {call.Int("axis")}).Map("StopGradient");
  const Term shift = (Nonzero(size) * 2.0).Expand(call.dy().shape());
  return {part(shift + call.dy()) - part(shift)};
}

Signature InferTopK(const Types& inputs, Attributes& attributes) {
  CommonDType(inputs, IsNumber);
  const Shape& shape = inputs[0].shape;
  const auto axis =
      static_cast<int64_t>(NormalizeAxis(IntAttribute(attributes, "axis", -1), shape.size()));
  attributes["axis"] = axis;
  const int64_t k = IntAttribute(attributes, "k");
  if (k < 0 || k > shape[axis])
    throw InputError("k is {}, but its axis has {} elements", k, shape[axis]);
  Signature signature = AlongAxes(inputs[0], {axis}, Factor::Kind::kWhole);
  signature.outputs[0].shape[axis] = k;
  signature.outputs.push_back(I64(signature.outputs[0].shape));
  signature.rule.outputs[0][axis].reset();
  signature.rule.outputs.push_back(signature.rule.outputs[0]);
  return signature;
}

// The best of each block's best. Ties go to the first, so the filler at the end never wins.
Terms ExpandTopK(const Call& call) {
  const Term& x = call[0];
  const int64_t axis = call.Int("axis");
  const auto best = [&](const Term& of, int64_t along) {
    return ApplyAll(call.body, "TopK", {of},
                    {{"axis", along}, {"k", call.Int("k")}, {"largest", call.Int("largest", 1)}});
  };
  const Term last = IsFloat(x.dtype()) ? x.Like(std::numeric_limits<double>::quiet_NaN())
                                       : x.Neutral(Reduction::kMin);
  const Term filler = call.Flag("largest", true) ? x.Neutral(Reduction::kMax) : last;
  const Term blocks = InBlocks(x, axis, call.Int("pieces"), call.Int("k"), filler);
  const Terms within = best(blocks, axis + 1);
  const Term starts = blocks.Positions(axis) * static_cast<double>(blocks.Size(axis + 1));
  const Term positions = Unblocked(within[1] + starts, axis);
  const Terms among = best(Unblocked(within[0], axis), axis);
  return {among[0], Apply("GatherElements", {positions, among[1]}, {{"axis", axis}})};
}

Gradients TopKGradient(const Backward& call) {
  return {Apply("ScatterElements", {call[0].Zeros(), call.outputs[1], call.dy()},
                {{"axis", call.Int("axis")}})};
}

}  // namespace

std::vector<OpDef> OrderOps() {
  return {Scan<Reduction::kSum>("CumSum"),
          Scan<Reduction::kProduct>("CumProd"),
          {.name = "LogCumSumExp",
           .attributes = {"axis", "reverse"},
           .infer = InferLogCumSumExp,
           .gradient = LogCumSumExpGradient,
           .ops_per_element = 400,
           .in_place = true,
           .example = {{F32({6, 5})}}},
          {.name = "TopK",
           .settings = {"k"},
           .attributes = {"axis", "largest", "sorted"},
           .infer = InferTopK,
           .expand = ExpandTopK,
           .gradient = TopKGradient,
           .ops_per_element = 100,
           .cuts_in_parts = true,
           .example = {{F32({6, 9})}, {{"k", 2}}}}};
}

}  // namespace partita
