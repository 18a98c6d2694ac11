// Operators that scale each element by statistics along some axes. After inference, "axes" lists
// those.
#include "graph/graph.h"
#include "graph/ops/families.h"

namespace partita {
namespace {

// Before opset 13, Softmax spans every axis from `axis` on, and `axis` defaults to 1.
void UpgradeSoftmax(int64_t opset, Attributes& attributes) {
  if (opset >= 13) return;
  attributes.try_emplace("axis", 1);
  attributes["through_last_axis"] = 1;
}

Signature InferSoftmax(const Types& inputs, Attributes& attributes) {
  CommonDType(inputs, IsFloat);
  const size_t dims = inputs[0].shape.size();
  const auto first =
      static_cast<int64_t>(NormalizeAxis(IntAttribute(attributes, "axis", -1), dims));
  std::vector<int64_t> axes = {first};
  if (IntAttribute(attributes, "through_last_axis", 0) != 0) {
    while (axes.back() + 1 < static_cast<int64_t>(dims)) axes.push_back(axes.back() + 1);
  }
  attributes["axes"] = axes;
  return AlongAxes(inputs[0], axes, Factor::Kind::kWhole);
}

// Along a cut axis this costs two all-reduces of one number for each row.
std::vector<ValueId> ExpandSoftmax(Graph& body, const std::vector<ValueId>& inputs,
                                   const Attributes& attributes) {
  const Attributes along = {{"axes", IntsAttribute(attributes, "axes")}};
  const ValueId max = body.Apply("ReduceMax", "max", inputs, along);
  const ValueId exp = body.Apply("Exp", "exp", {body.Apply("Sub", "shift", {inputs[0], max})});
  return {body.Apply("Div", "divide", {exp, body.Apply("ReduceSum", "sum", {exp}, along)})};
}

bool SoftmaxHasKernel(const Types& inputs, const Attributes& attributes) {
  const auto last = static_cast<int64_t>(inputs[0].shape.size()) - 1;
  return inputs[0].dtype == DType::kFloat32 && IntsAttribute(attributes, "axes") == Shape{last};
}

}  // namespace

std::vector<OpDef> NormalizeOps() {
  return {{.name = "Softmax",
           .attributes = {"axis", "through_last_axis"},
           .infer = InferSoftmax,
           .expand = ExpandSoftmax,
           .has_kernel = SoftmaxHasKernel,
           .upgrade = UpgradeSoftmax,
           .ops_per_element = 30,
           .in_place = true,
           .example = {{F32({6, 5})}}}};
}

}  // namespace partita
