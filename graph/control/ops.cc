// Loops and branches, and the markers between which the planner spells them out.
//
//   While  inputs: states, captured. "cond" and "body" take both, and give a bool and the next
//   states. Scan   inputs: states, sliced, captured. "body" takes a slice of each of the sliced in
//   each of
//          its "turns", and gives the next states and more results. The outputs are the last
//          states, those results stacked, and the history: the states with which the turns began,
//          stacked.
//   If     inputs: a bool, captured. "then" and "else" take the captured, and give the outputs.
#include <algorithm>
#include <span>

#include "graph/control/gradients.h"
#include "graph/define/body.h"
#include "graph/define/signatures.h"
#include "tensor/error.h"

namespace partita {
namespace {

// The nodes inside are cut, and the node itself is not.
Signature Uncut(const Types& inputs, Types outputs) {
  if (outputs.empty()) throw InputError("it has no results");
  Signature signature = {std::move(outputs)};
  for (const TensorType& type : inputs) signature.rule.inputs.emplace_back(type.shape.size());
  for (const TensorType& type : signature.outputs)
    signature.rule.outputs.emplace_back(type.shape.size());
  return signature;
}

void CheckTruth(const TensorType& type) {
  if (type != TensorType{DType::kBool, {}})
    throw InputError("its condition must be one bool, not {}", ToString(type));
}

// Returns the types of the states.
Types CheckStates(const Types& inputs, const Types& results, const Attributes& attributes) {
  Types states(inputs.begin(), inputs.begin() + IntAttribute(attributes, "states"));
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i] == results.at(i)) continue;
    throw InputError(
        "a state must keep its type, but tensor {} of it is {} before a turn and {} after", i,
        ToString(states[i]), ToString(results[i]));
  }
  return states;
}

Signature InferWhile(const Types& inputs, Attributes& attributes) {
  CheckTruth(TypesGivenBy(BodyAttribute(attributes, "cond")).at(0));
  const Types results = TypesGivenBy(BodyAttribute(attributes, "body"));
  return Uncut(inputs, CheckStates(inputs, results, attributes));
}

// A history that no tensor could hold is left out. Only a gradient would need it.
Signature InferScanLoop(const Types& inputs, Attributes& attributes) {
  const int64_t turns = IntAttribute(attributes, "turns");
  Types outputs = TypesGivenBy(BodyAttribute(attributes, "body"));
  const Types states = CheckStates(inputs, outputs, attributes);
  for (const TensorType& sliced :
       std::span(inputs).subspan(states.size(), IntAttribute(attributes, "sliced"))) {
    if (sliced.shape.empty() || sliced.shape[0] != turns)
      throw InputError("it has {} turns, but is to take slices of {}", turns, ToString(sliced));
  }
  const bool fits =
      turns <= kMaxElements && std::ranges::all_of(states, [&](const TensorType& state) {
        return state.shape.size() < kMaxDims &&
               NumElements(state.shape) <= kMaxElements / (turns + 1);
      });
  if (fits) outputs.insert(outputs.end(), states.begin(), states.end());
  for (TensorType& stacked : std::span(outputs).subspan(states.size()))
    stacked.shape.insert(stacked.shape.begin(), turns);
  return Uncut(inputs, outputs);
}

Signature InferIf(const Types& inputs, Attributes& attributes) {
  CheckTruth(inputs[0]);
  const Types yes = TypesGivenBy(BodyAttribute(attributes, "then"));
  const Types no = TypesGivenBy(BodyAttribute(attributes, "else"));
  if (yes.size() != no.size())
    throw InputError("its branches give {} and {} tensors", yes.size(), no.size());
  const auto [one, other] = std::ranges::mismatch(yes, no);
  if (one != yes.end()) {
    throw InputError(
        "its branches must give the same types, but tensor {} is {} in one and {} in the other",
        one - yes.begin(), ToString(*one), ToString(*other));
  }
  return Uncut(inputs, yes);
}

Signature InferWhileBackwards(const Types& inputs, Attributes& attributes) {
  Types outputs;
  for (const int64_t input : IntsAttribute(attributes, "by")) outputs.push_back(inputs[input]);
  return Uncut(inputs, outputs);
}

OpDef Nested(std::string_view name, decltype(OpDef::infer) infer,
             decltype(OpDef::gradient) gradient, std::vector<std::string_view> attributes) {
  return {.name = name,
          .min_inputs = 0,
          .max_inputs = kAnyNumber,
          .attributes = std::move(attributes),
          .infer = infer,
          .gradient = gradient,
          .control = Control::kNested,
          .takes_half = true};
}

// Every node has an output. That of a marker is empty.
OpDef Marker(std::string_view name, Control control, size_t inputs) {
  return {.name = name,
          .min_inputs = inputs,
          .max_inputs = inputs,
          .attributes = {"turns"},
          .infer = [](const Types& given,
                      Attributes& /*attributes*/) { return Uncut(given, {{DType::kBool, {0}}}); },
          .control = control};
}

// Its output equals its input: as a view, or for a state as a copy.
OpDef Carrier(std::string_view name, Control control) {
  const OpDef& identity = *FindOp("Identity");
  const bool copies = control == Control::kState;
  return {.name = name,
          .infer = identity.infer,
          .view = copies ? nullptr : identity.view,
          .control = control,
          .in_place = copies,
          .takes_half = true};
}

// A Gather of one turn's slice, which every rank can take from its own shard.
OpDef TakeAt() {
  OpDef op = Own(*FindOp("Gather"));
  op.name = "TakeAt";
  op.infer = [](const Types& inputs, Attributes& attributes) {
    Signature signature = FindOp("Gather")->infer(inputs, attributes);
    signature.rule.factors[0].kind = Factor::Kind::kWhole;
    signature.rule.owned.reset();
    return signature;
  };
  op.looks_up_rows = nullptr;
  return op;
}

// A ScatterND of one turn's slice, which works in place, and so costs no more than that slice.
OpDef PutAt() {
  OpDef op = Own(*FindOp("ScatterND"));
  op.name = "PutAt";
  op.work = [](const Types& inputs, const Types& /*outputs*/, const Attributes& /*attributes*/,
               Work& work) {
    work.bytes_read[0] = 0;
    work.vector_ops = static_cast<double>(NumElements(inputs[2].shape));
  };
  return op;
}

}  // namespace

std::span<const OpDef> ControlOps() {
  static const std::vector<OpDef> kOps = {
      Nested("While", InferWhile, WhileGradient, {"cond", "body", "states"}),
      Nested("WhileBackwards", InferWhileBackwards, WhileBackwardsGradient,
             {"cond", "body", "states", "by"}),
      Nested("Scan", InferScanLoop, ScanGradient, {"body", "states", "sliced", "turns", "reverse"}),
      Nested("If", InferIf, IfGradient, {"then", "else"}),
      Carrier("LoopState", Control::kState),
      Marker("LoopStart", Control::kStart, 0),
      Marker("LoopTest", Control::kTest, 1),
      Carrier("LoopNext", Control::kNext),
      Marker("LoopEnd", Control::kEnd, 0),
      Carrier("LoopResult", Control::kResult),
      TakeAt(),
      PutAt()};
  return kOps;
}

}  // namespace partita
