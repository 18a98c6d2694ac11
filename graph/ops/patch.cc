// Patch is `x[box] = values`: a copy of input 0, in which input 1 lies from "starts" on along
// "axes".
#include <algorithm>
#include <utility>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

Signature InferPatch(const Types& inputs, Attributes& attributes) {
  CommonDType(inputs);
  const Shape& whole = inputs[0].shape;
  const Shape axes = NormalizeAxes(IntsAttribute(attributes, "axes"), whole.size());
  const Shape starts = IntsAttribute(attributes, "starts");
  attributes["axes"] = axes;
  Signature signature = AlongAxes(inputs[0], {}, Factor::Kind::kParallel);
  signature.rule.inputs.push_back(signature.rule.inputs[0]);
  Shape rest = inputs[1].shape;
  bool fits = rest.size() == whole.size() && starts.size() == axes.size();
  for (size_t i = 0; fits && i < axes.size(); ++i) {
    const int64_t d = axes[i];
    fits = starts[i] >= 0 && starts[i] <= whole[d] - rest[d];
    const auto shift = static_cast<double>(-starts[i]);
    signature.rule.SetReach(1, d, std::exchange(rest[d], whole[d]), {whole[d], 1, shift, shift});
  }
  if (!fits || rest != whole) {
    throw InputError("{} does not fit into {} at {}", ToString(inputs[1].shape), ToString(whole),
                     ToString(starts));
  }
  return signature;
}

Gradients PatchGradient(const Backward& call) {
  const Shape axes = call.Ints("axes");
  const Shape starts = call.Ints("starts");
  Term inside = call.dy();
  for (size_t i = 0; i < axes.size(); ++i)
    inside = inside.Slice(axes[i], starts[i], starts[i] + call[1].Size(axes[i]));
  return {Apply("Patch", {call.dy(), call[1].Zeros()}, call.attributes), inside};
}

// Each element of the output is read from one of the inputs.
void PatchWork(const Types& /*inputs*/, const Types& /*outputs*/, const Attributes& /*attributes*/,
               Work& work) {
  work.bytes_read[0] = std::max(work.bytes_read[0] - work.bytes_read[1], 0.0);
}

}  // namespace

std::vector<OpDef> PatchOps() {
  return {
      {.name = "Patch",
       .domain = "partita",
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {"axes", "starts"},
       .infer = InferPatch,
       .gradient = PatchGradient,
       .work = PatchWork,
       .takes_half = true,
       .example = {{F32({6, 5}), F32({3, 4})}, {{"axes", Shape{0, 1}}, {"starts", Shape{2, 1}}}}}};
}

}  // namespace partita
