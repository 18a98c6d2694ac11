// Sorting and searching. In their order NaN comes after every number, as in NumPy.
#include <algorithm>
#include <cmath>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

constexpr int64_t kBytesOfAnEntry = 16;  // A key, and its place.

Signature SharedAxis(const Types& inputs, Attributes& attributes, Factor::Kind kind) {
  CommonDType(inputs, IsReal);
  const size_t axis = NormalizeAxis(IntAttribute(attributes, "axis", -1), inputs[0].shape.size());
  attributes["axis"] = static_cast<int64_t>(axis);
  Signature signature = AlongAxes(inputs[0], {static_cast<int64_t>(axis)}, kind);
  signature.rule.shared = axis;
  return signature;
}

// It is stable. With "places" it gives where each element was, and not the element.
Signature InferSort(const Types& inputs, Attributes& attributes) {
  Signature signature = SharedAxis(inputs, attributes, Factor::Kind::kParallel);
  if (IntAttribute(attributes, "places", 0) != 0) signature.outputs[0].dtype = DType::kInt64;
  return signature;
}

Gradients SortGradient(const Backward& call) {
  const int64_t axis = call.Int("axis");
  const Term from =
      Apply("Sort", {call[0]},
            {{"axis", axis}, {"places", 1}, {"descending", call.Int("descending", 0)}});
  const Term to = Apply("Sort", {from}, {{"axis", axis}, {"places", 1}});
  if (to.dims() == 1) return {Apply("Gather", {call.dy(), to})};
  return {Apply("GatherElements", {call.dy(), to}, {{"axis", axis}})};
}

int64_t LinesOf(const TensorType& input, const Attributes& attributes) {
  Shape lines = input.shape;
  lines[IntAttribute(attributes, "axis")] = 1;
  return NumElements(lines);
}

// For each line, the members bisect the keys to find their borders, and then move each entry once.
Traffic TrafficOfSort(const Types& inputs, const Types& /*outputs*/, const Attributes& attributes,
                      int64_t members) {
  constexpr int64_t kBisections = 64;
  const int64_t lines = LinesOf(inputs[0], attributes);
  const int64_t counts = ((2 * kBisections) + (2 * members)) * members * 8;
  const int64_t entry = IntAttribute(attributes, "places", 0) != 0 ? kBytesOfAnEntry : 8;
  return {(NumElements(inputs[0].shape) * entry) + (lines * counts), 0, lines * 2 * kBisections};
}

void SortWork(const Types& /*inputs*/, const Types& /*outputs*/, const Attributes& attributes,
              Work& work) {
  if (IntAttribute(attributes, "places", 0) != 0) work.vector_ops *= 3;
}

// The entries of a line, and as many that arrive.
int64_t ScratchOfSort(const Types& inputs, const Types& outputs) {
  const Shape& shape = inputs[0].shape;
  return 2 * std::ranges::max(shape) * (outputs[0].dtype == DType::kInt64 ? kBytesOfAnEntry : 8);
}

// ArgMax or ArgMin in one pass.
Signature InferPlaceOfExtreme(const Types& inputs, Attributes& attributes) {
  Signature signature = SharedAxis(inputs, attributes, Factor::Kind::kReduced);
  const int64_t axis = IntAttribute(attributes, "axis");
  Shape shape = inputs[0].shape;
  if (shape[axis] == 0) throw InputError("its axis is empty");
  shape.erase(shape.begin() + axis);
  signature.outputs = {I64(shape)};
  signature.rule.outputs[0].erase(signature.rule.outputs[0].begin() + axis);
  return signature;
}

// The members agree on each extreme, and then on its first place.
Traffic TrafficOfExtreme(const Types& /*inputs*/, const Types& outputs,
                         const Attributes& /*attributes*/, int64_t members) {
  return {4 * (outputs[0].bytes() + (8 * members)), 2 * outputs[0].bytes(), 4};
}

// For each element of input 1, how many of the sorted input 0 come before it or, with "right", do
// not come after it. Each rank counts those that it has.
Signature InferSearchSorted(const Types& inputs, Attributes& /*attributes*/) {
  CommonDType(inputs, IsReal);
  if (inputs[0].shape.size() != 1)
    throw InputError("it searches a vector, not {}", ToString(inputs[0].shape));
  Signature signature = AlongAxes(I64(inputs[1].shape), {}, Factor::Kind::kParallel);
  ShardingRule& rule = signature.rule;
  rule.inputs.insert(rule.inputs.begin(),
                     {rule.AddFactor(inputs[0].shape[0], Factor::Kind::kReduced)});
  return signature;
}

void SearchWork(const Types& inputs, const Types& outputs, const Attributes& /*attributes*/,
                Work& work) {
  constexpr double kOpsOfAStep = 30;
  const auto searches = static_cast<double>(NumElements(outputs[0].shape));
  work.vector_ops = kOpsOfAStep * searches * std::log2(inputs[0].shape[0] + 2);
  work.bytes_read[0] = std::min(work.bytes_read[0], work.vector_ops);
}

}  // namespace

std::vector<OpDef> SortOps() {
  return {{.name = "Sort",
           .domain = "partita",
           .attributes = {"axis", "descending", "places"},
           .infer = InferSort,
           .gradient = SortGradient,
           .work = SortWork,
           .ops_per_element = 400,
           .scratch_bytes = ScratchOfSort,
           .traffic = TrafficOfSort,
           .example = {{F32({6, 9})}}},
          {.name = "PlaceOfExtreme",
           .domain = "partita",
           .attributes = {"axis", "largest"},
           .infer = InferPlaceOfExtreme,
           .ops_per_element = 4,
           .traffic = TrafficOfExtreme,
           .example = {{F32({6, 9})}}},
          {.name = "SearchSorted",
           .domain = "partita",
           .min_inputs = 2,
           .max_inputs = 2,
           .attributes = {"right"},
           .infer = InferSearchSorted,
           .work = SearchWork,
           .example = {{F32({1}), F32({6, 5})}}}};
}

}  // namespace partita
