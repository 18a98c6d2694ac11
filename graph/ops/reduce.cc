// Reductions over a list of axes. After inference, "axes" lists exactly the reduced ones.
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

template <Reduction R>
Signature InferReduce(const Types& inputs, Attributes& attributes) {
  const TensorType& input = inputs[0];
  const bool orders = R == Reduction::kMax || R == Reduction::kMin;
  CommonDType(inputs, orders ? IsReal : IsNumberOrComplex);
  std::vector<int64_t> axes =
      NormalizeAxes(IntsAttribute(attributes, "axes", Shape()), input.shape.size());
  if (axes.empty() && IntAttribute(attributes, "noop_with_empty_axes", 0) == 0) {
    axes = AllAxes(input.shape.size());
  }
  const int64_t keep = IntAttribute(attributes, "keepdims", 1);
  attributes = {{"axes", axes}, {"keepdims", keep}, {"noop_with_empty_axes", 1}};

  Signature signature = AlongAxes(input, axes, Factor::Kind::kReduced);
  signature.rule.reduction = R;
  Shape& shape = signature.outputs[0].shape = {};
  FactorMap& map = signature.rule.outputs[0] = {};
  for (size_t d = 0; d < input.shape.size(); ++d) {
    if (!HasAxis(axes, d)) {
      shape.push_back(input.shape[d]);
      map.emplace_back(d);
    } else if (keep != 0) {
      shape.push_back(1);
      map.emplace_back();
    }
  }
  return signature;
}

Terms OfBothParts(std::string_view op, const Call& call) {
  return {Binary("Complex", Apply(op, {call[0].Real()}, call.attributes),
                 Apply(op, {call[0].Imag()}, call.attributes))};
}

// The last of the running products along each axis.
Terms ExpandComplexProduct(const Call& call) {
  Term x = call[0];
  const Shape axes = call.Ints("axes");
  for (const int64_t axis : axes) {
    if (x.Size(axis) == 0) x = x.Pad(axis, 1, 0, x.Like(1));
    x = Apply("CumProd", {x}, {{"axis", axis}}).Slice(axis, -1, x.Size(axis));
  }
  return {call.Flag("keepdims") || axes.empty() ? x : Apply("Squeeze", {x}, {{"axes", axes}})};
}

// The kernel divides each partial sum by the global count, which would round integers too early.
Terms ExpandMean(const Call& call) {
  const Term& x = call[0];
  if (IsComplex(x.dtype())) return OfBothParts("ReduceMean", call);
  int64_t count = 1;
  for (const int64_t axis : call.Ints("axes")) count *= x.Size(axis);
  const Term wide = x.Cast(x.dtype() == DType::kUInt64 ? DType::kUInt64 : DType::kInt64);
  return {
      (Apply("ReduceSum", {wide}, call.attributes) / static_cast<double>(count)).Cast(x.dtype())};
}

Term Sum(const Call& call, const Term& x) { return Apply("ReduceSum", {x}, call.attributes); }

Term AsFloat(const Term& x) {
  if (IsComplex(x.dtype())) ThrowNotReal(x.dtype());
  return IsFloat(x.dtype()) ? x : x.Cast(DType::kFloat64);
}

Terms ExpandL1(const Call& call) { return {Sum(call, call[0].Map("Abs"))}; }

Terms ExpandSumSquare(const Call& call) { return {Sum(call, call[0] * call[0])}; }

Terms ExpandL2(const Call& call) {
  const Term x = AsFloat(call[0]);
  return {Sum(call, x * x).Map("Sqrt").Cast(call[0].dtype())};
}

Terms ExpandLogSum(const Call& call) {
  return {Sum(call, AsFloat(call[0])).Map("Log").Cast(call[0].dtype())};
}

// Shifted by the largest element, unless that is infinite.
Terms ExpandLogSumExp(const Call& call) {
  const Term x = AsFloat(call[0]);
  Attributes keeping = call.attributes;
  keeping["keepdims"] = 1;
  const Term largest = Apply("ReduceMax", {x}, keeping);
  const Term shift = Where(largest.Map("IsInf"), 0.0, largest);
  const Term logarithm = Sum(call, (x - shift).Map("Exp")).Map("Log");
  return {(logarithm + shift.Reshape(logarithm.shape())).Cast(call[0].dtype())};
}

OpDef ComposedReduce(std::string_view name, decltype(OpDef::expand) expand) {
  OpDef op = Composed(name, expand, {{F32({6, 5})}, {{"axes", Shape{1}}, {"keepdims", 0}}},
                      {"keepdims", "noop_with_empty_axes"});
  op.settings = {"axes"};
  return op;
}

// The first or last position that has the extreme value, so a cut axis costs two small all-reduces.
// As in NumPy, NaN is the most extreme.
template <Reduction R>
Terms ExpandArgExtreme(const Call& call) {
  const Term& x = call[0];
  const int64_t axis = call.Int("axis", 0);
  if (x.Size(axis) == 0) throw InputError("its axis is empty");
  Term found = Equal(x, x.Reduce(R == Reduction::kMax ? "ReduceMax" : "ReduceMin", {axis}));
  if (IsFloat(x.dtype())) found = Binary("Or", found, x.Map("IsNaN"));
  const bool last = call.Flag("select_last_index");
  const Term positions =
      Where(found, x.Positions(axis), last ? -1.0 : static_cast<double>(x.Size(axis)));
  return {positions.Reduce(last ? "ReduceMax" : "ReduceMin", {axis}, call.Flag("keepdims", true))};
}

template <Reduction R>
Terms ExpandArgWithValue(const Call& call) {
  const std::string_view reduce = R == Reduction::kMax ? "ReduceMax" : "ReduceMin";
  return {ExpandArgExtreme<R>(call)[0],
          call[0].Reduce(reduce, {call.Int("axis", 0)}, call.Flag("keepdims", true))};
}

// A tensor of the output's shape, ready to broadcast against the input.
Term Kept(const Backward& call, const Term& reduced) {
  return call.Flag("keepdims", true) ? reduced : reduced.Unsqueeze(call.Ints("axes"));
}

Gradients SumGradient(const Backward& call) {
  return {Kept(call, call.dy()).Expand(call[0].shape())};
}

Gradients MeanGradient(const Backward& call) {
  const int64_t count = NumElements(call[0].shape()) / NumElements(call.y().shape());
  return {Kept(call, call.dy() / static_cast<double>(count)).Expand(call[0].shape())};
}

// Ties share it evenly.
Gradients SharedByExtremes(const Backward& call) {
  const Term found = Equal(call[0], Kept(call, call.y())).Cast(call[0].dtype());
  return {found * (Kept(call, call.dy()) / found.Reduce("ReduceSum", call.Ints("axes")))};
}

Gradients ProductGradient(const Backward& call) {
  const Term& x = call[0];
  const Shape axes = call.Ints("axes");
  return {Kept(call, call.dy()) * OtherFactors(x, Nonzero(x).Reduce("ReduceProd", axes),
                                               IsZero(x).Reduce("ReduceSum", axes))};
}

// 0 at the origin, where that of its parts is NaN.
Gradients L2Gradient(const Backward& call) {
  Attributes keeping = call.attributes;
  keeping["keepdims"] = 1;
  const Shape kept = Apply("ReduceSum", {call[0]}, keeping).shape();
  return {call[0] * (call.dy() / Nonzero(call.y())).Reshape(kept)};
}

template <Reduction R>
OpDef Reduce(std::string_view name, decltype(OpDef::gradient) gradient,
             decltype(OpDef::expand) of_complex = nullptr) {
  return {.name = name,
          .settings = {"axes"},
          .attributes = {"keepdims", "noop_with_empty_axes"},
          .infer = InferReduce<R>,
          .expand = of_complex,
          .has_kernel = IfReal,
          .gradient = gradient,
          .ops_per_element = 4,
          .tiling = Tiling::kRows,
          .example = {{F32({6, 5})}, {{"axes", Shape{1}}, {"keepdims", 0}}}};
}

}  // namespace

std::vector<OpDef> ReduceOps() {
  OpDef mean = Reduce<Reduction::kSum>("ReduceMean", MeanGradient);
  mean.expand = ExpandMean;
  mean.has_kernel = [](const Types& inputs, const Attributes& /*attributes*/) {
    return IsFloat(inputs[0].dtype);
  };
  const Example along_rows = {{F32({6, 5})}, {{"axis", 1}, {"keepdims", 0}}};
  const std::vector<std::string_view> of_arg = {"axis", "keepdims", "select_last_index"};
  return {Reduce<Reduction::kSum>("ReduceSum", SumGradient,
                                  [](const Call& call) { return OfBothParts("ReduceSum", call); }),
          Reduce<Reduction::kMax>("ReduceMax", SharedByExtremes),
          Reduce<Reduction::kMin>("ReduceMin", SharedByExtremes),
          Reduce<Reduction::kProduct>("ReduceProd", ProductGradient, ExpandComplexProduct),
          mean,
          ComposedReduce("ReduceL1", ExpandL1),
          WithGradient(ComposedReduce("ReduceL2", ExpandL2), L2Gradient),
          ComposedReduce("ReduceLogSum", ExpandLogSum),
          ComposedReduce("ReduceLogSumExp", ExpandLogSumExp),
          ComposedReduce("ReduceSumSquare", ExpandSumSquare),
          Own(Composed("ArgMaxWithValue", ExpandArgWithValue<Reduction::kMax>, along_rows, of_arg)),
          Own(Composed("ArgMinWithValue", ExpandArgWithValue<Reduction::kMin>, along_rows, of_arg)),
          Composed("ArgMax", ExpandArgExtreme<Reduction::kMax>, along_rows, of_arg),
          Composed("ArgMin", ExpandArgExtreme<Reduction::kMin>, along_rows, of_arg)};
}

}  // namespace partita
