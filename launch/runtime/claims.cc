#include "launch/runtime/claims.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tensor/hash.h"

namespace partita {
namespace {

Claim AboutInput(const Draft& draft, size_t input, std::string fact) {
  const std::string name = draft.DescribeInput(input);
  if (draft.role(input) == Role::kParameter) {
    return {name + " differs between processes", std::move(fact),
            "give every process the same values, or the same seed"};
  }
  return {"the processes passed different inputs as " + name, std::move(fact),
          "tensors are global, so pass the whole input on every process, or set "
          R"(dataset_strategy="data_parallel" to pass each its own rows)"};
}

std::string OperandText(const Value& value) {
  if (!value.constant) return fmt::format("\"{}\"", value.name);
  // Files are compared when they are loaded.
  if (!value.constant->buffer) return fmt::format("\"{}\" in {}", value.name, value.constant->path);
  return fmt::format("a constant {} with the digest {:x}", ToString(value.type),
                     Hash(BytesOf(ReadWhole(*value.constant).view())));
}

std::string NodeText(const Graph& graph, const Node& node) {
  std::vector<std::string> parts;
  for (const ValueId input : node.inputs) parts.push_back(OperandText(graph.values[input]));
  if (!node.attributes.empty()) parts.push_back(ToString(node.attributes));
  if (node.recompute != 0) parts.emplace_back("recomputed");
  if (node.stage) parts.push_back(fmt::format("in stage {}", node.stage->stage));
  for (const Graph* body : BodiesOf(node)) {
    for (const Node& part : body->nodes) parts.push_back("a body that " + NodeText(*body, part));
    for (const GraphOutput& output : body->outputs)
      parts.push_back("the result " + OperandText(body->values[output.value]));
  }
  if (node.bprop) {
    for (const Node& part : node.bprop->nodes)
      parts.push_back("a bprop that " + NodeText(graph, part));
  }
  return fmt::format("has {} of {}", Describe(node), fmt::join(parts, ", "));
}

std::string PinText(const StrategyEntry& entry) {
  const Strategy& pin = entry.strategy;
  std::string text = fmt::format("pins \"{}\" to {}", entry.match, ToString(pin.inputs));
  if (entry.stage) text += fmt::format(" in stage {}", *entry.stage);
  if (!pin.outputs.empty()) text += " and " + ToString(pin.outputs);
  if (!pin.device_matrix.empty())
    text += fmt::format(" on {} {}", pin.device_matrix, pin.alias_name);
  return text;
}

}  // namespace

std::vector<Claim> GraphClaims(const Draft& draft, const PlanOptions& options) {
  const Graph& graph = draft.graph();
  std::vector<Claim> claims;
  const auto claim = [&](std::string fact) {
    claims.push_back({"the processes built different graphs", std::move(fact),
                      "nothing that a network computes may depend on the rank"});
  };
  claim(fmt::format("has {} inputs and parameters", graph.inputs.size()));
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const GraphInput& input = graph.inputs[i];
    claims.push_back(AboutInput(draft, i,
                                "has " + ToString(graph.type(input.value)) +
                                    (input.layout ? " cut " + ToString(*input.layout) : "")));
  }
  for (const Option& option : AllOptions()) {
    // Only rank 0 reads a file for planning, so the other processes may name any.
    if (option.kind != Option::kFile)
      claim(fmt::format("plans with {}={}", option.key, option.get(options)));
  }
  for (const Node& node : graph.nodes) claim(NodeText(graph, node));
  for (const GraphOutput& output : graph.outputs)
    claim("returns " + OperandText(graph.values[output.value]));
  for (const StrategyEntry& entry : draft.strategies()) claim(PinText(entry));
  claim("has nothing more");
  return claims;
}

std::vector<Claim> InputClaims(const Draft& draft, std::span<const GlobalTensor> inputs) {
  std::vector<Claim> claims;
  for (size_t i = 0; i < inputs.size(); ++i) {
    claims.push_back(AboutInput(draft, i, ValuesFact(inputs[i].digest())));
  }
  return claims;
}

uint64_t DigestOf(const std::vector<Claim>& claims) {
  uint64_t digest = 0;
  for (const Claim& claim : claims) digest = Hash(claim.fact, digest);
  return digest;
}

}  // namespace partita
