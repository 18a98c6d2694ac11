// Operators that choose elements by index.
#include <algorithm>

#include "graph/error.h"
#include "graph/ops/families.h"

namespace partita {
namespace {

// Each rank of a cut table gives the rows that it has and zeros for the others, so the indexed
// dimension is a sum.
Signature InferGather(const Types& inputs, Attributes& attributes) {
  const TensorType& table = inputs[0];
  const TensorType& indices = inputs[1];
  if (!IsInteger(indices.dtype)) {
    throw InputError("indices must be integers, not {}", Name(indices.dtype));
  }
  const auto axis =
      static_cast<int64_t>(NormalizeAxis(IntAttribute(attributes, "axis", 0), table.shape.size()));
  attributes["axis"] = axis;

  Signature signature = AlongAxes(table, {axis}, Factor::Kind::kReduced);
  FactorMap chosen;
  for (const int64_t size : indices.shape) chosen.emplace_back(signature.rule.AddFactor(size));
  signature.rule.inputs.push_back(chosen);
  Shape& shape = signature.outputs[0].shape;
  FactorMap& map = signature.rule.outputs[0];
  shape.insert(shape.erase(shape.begin() + axis), indices.shape.begin(), indices.shape.end());
  map.insert(map.erase(map.begin() + axis), chosen.begin(), chosen.end());
  return signature;
}

// Only the chosen rows of the table are read.
void GatherWork(const Types& /*inputs*/, const Types& outputs, const Attributes& /*attributes*/,
                Work& work) {
  work.vector_ops = static_cast<double>(NumElements(outputs[0].shape));
  work.bytes_read[0] = std::min(work.bytes_read[0], static_cast<double>(outputs[0].bytes()));
}

int64_t GatherLimit(const Types& inputs, const Attributes& attributes) {
  return inputs[0].shape[IntAttribute(attributes, "axis")];
}

}  // namespace

std::vector<OpDef> IndexOps() {
  return {{.name = "Gather",
           .min_inputs = 2,
           .max_inputs = 2,
           .attributes = {"axis"},
           .infer = InferGather,
           .work = GatherWork,
           .index_limit = GatherLimit,
           .example = {{F32({7, 5}), {DType::kInt64, {6, 4}}}}}};
}

}  // namespace partita
