#include "graph/composition.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "graph/factor_classes.h"

namespace partita {
namespace {

template <typename Operands>
std::set<size_t> ClassesOf(const Graph& body, const FactorClasses& classes,
                           const Operands& operands) {
  std::set<size_t> found;
  for (const auto& operand : operands) {
    for (size_t d = 0; d < body.type(operand.value).shape.size(); ++d) {
      found.insert(classes.OfDim(operand.value, d));
    }
  }
  return found;
}

}  // namespace

Graph Expand(const Graph& graph, const Node& node) {
  Graph body;
  std::vector<ValueId> inputs;
  for (const ValueId input : node.inputs) inputs.push_back(body.AddInput("", graph.type(input)));
  for (const ValueId output : node.op->expand(body, inputs, node.attributes)) {
    body.AddOutput("", output);
  }
  return body;
}

Signature SignatureOf(const Graph& body) {
  const FactorClasses classes(body);
  const std::set<size_t> in_inputs = ClassesOf(body, classes, body.inputs);
  const std::set<size_t> in_outputs = ClassesOf(body, classes, body.outputs);
  std::vector<size_t> parts(body.nodes.size());
  std::iota(parts.begin(), parts.end(), 0);
  std::ranges::stable_sort(parts, std::greater(),
                           [&](size_t n) { return body.nodes[n].rule.factors.size(); });

  Signature signature;
  ShardingRule& rule = signature.rule;
  std::map<size_t, size_t> factor_of_class;
  for (const size_t n : parts) {
    const ShardingRule& part = body.nodes[n].rule;
    for (size_t f = 0; f < part.factors.size(); ++f) {
      const size_t id = classes.OfFactor(n, f);
      if (!in_inputs.contains(id) || factor_of_class.contains(id)) continue;
      const bool reduced = !in_outputs.contains(id);
      factor_of_class[id] = rule.AddFactor(
          classes.Blocks(id), reduced ? Factor::Kind::kReduced : Factor::Kind::kParallel);
      if (reduced) rule.reduction = part.reduction;
    }
  }
  const auto map_of = [&](ValueId value) {
    FactorMap map(body.type(value).shape.size());
    for (size_t d = 0; d < map.size(); ++d) {
      const auto found = factor_of_class.find(classes.OfDim(value, d));
      if (found != factor_of_class.end()) map[d] = found->second;
    }
    return map;
  };
  for (const GraphInput& input : body.inputs) rule.inputs.push_back(map_of(input.value));
  for (const GraphOutput& output : body.outputs) {
    rule.outputs.push_back(map_of(output.value));
    signature.outputs.push_back(body.type(output.value));
  }
  return signature;
}

std::vector<Node> Splice(Graph& graph, const Node& node, const Graph& body, std::string prefix) {
  prefix += '/';
  std::map<ValueId, ValueId> outer;
  for (size_t i = 0; i < node.inputs.size(); ++i) outer[body.inputs[i].value] = node.inputs[i];
  for (size_t i = 0; i < node.outputs.size(); ++i) outer[body.outputs[i].value] = node.outputs[i];
  for (ValueId id = 0; id < body.values.size(); ++id) {
    if (!outer.try_emplace(id, graph.values.size()).second) continue;
    graph.values.push_back(body.values[id]);
    graph.values.back().name.insert(0, prefix);
  }
  std::vector<Node> parts = body.nodes;
  for (Node& part : parts) {
    part.name.insert(0, prefix);
    for (ValueId& id : part.inputs) id = outer.at(id);
    for (ValueId& id : part.outputs) id = outer.at(id);
  }
  return parts;
}

}  // namespace partita
