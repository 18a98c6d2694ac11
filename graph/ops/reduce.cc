// Reductions over a list of axes. After inference, "axes" lists exactly the reduced ones.
#include "graph/graph.h"
#include "graph/ops/families.h"

namespace partita {
namespace {

template <Reduction R>
Signature InferReduce(const Types& inputs, Attributes& attributes) {
  const TensorType& input = inputs[0];
  const bool orders = R == Reduction::kMax || R == Reduction::kMin;
  CommonDType(inputs, orders ? nullptr : IsNumber);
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

// The kernel divides each partial sum by the global count, which would round integers too early.
std::vector<ValueId> ExpandIntegerMean(Graph& body, const std::vector<ValueId>& inputs,
                                       const Attributes& attributes) {
  const TensorType input = body.type(inputs[0]);
  int64_t count = 1;
  for (const int64_t axis : IntsAttribute(attributes, "axes")) count *= input.shape[axis];
  const DType wide = input.dtype == DType::kUInt64 ? DType::kUInt64 : DType::kInt64;
  const ValueId divisor = body.AddConstant("count", InMemory(Tensor::Of({wide, {}}, Shape{count})));
  ValueId value = body.Apply("Cast", "widen", inputs, {{"to", static_cast<int64_t>(wide)}});
  value = body.Apply("ReduceSum", "sum", {value}, attributes);
  value = body.Apply("Div", "divide", {value, divisor});
  return {body.Apply("Cast", "narrow", {value}, {{"to", static_cast<int64_t>(input.dtype)}})};
}

template <Reduction R>
OpDef Reduce(std::string_view name) {
  return {.name = name,
          .settings = {"axes"},
          .attributes = {"keepdims", "noop_with_empty_axes"},
          .infer = InferReduce<R>,
          .ops_per_element = 4,
          .example = {{F32({6, 5})}, {{"axes", Shape{1}}, {"keepdims", 0}}}};
}

}  // namespace

std::vector<OpDef> ReduceOps() {
  OpDef mean = Reduce<Reduction::kSum>("ReduceMean");
  mean.expand = ExpandIntegerMean;
  mean.has_kernel = [](const Types& inputs, const Attributes& /*attributes*/) {
    return IsFloat(inputs[0].dtype);
  };
  return {Reduce<Reduction::kSum>("ReduceSum"), Reduce<Reduction::kMax>("ReduceMax"),
          Reduce<Reduction::kMin>("ReduceMin"), Reduce<Reduction::kProduct>("ReduceProd"), mean};
}

}  // namespace partita
