#include "graph/define/composition.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>

#include "graph/factor_classes.h"
#include "tensor/error.h"

namespace partita {
namespace {

// The operator in float32, between casts.
Terms ExpandWidened(const OpDef& op, const Terms& inputs, const Attributes& attributes) {
  Terms wide;
  for (const Term& input : inputs) wide.push_back(input.Widened());
  Terms outputs = ApplyAll(inputs[0].body(), op.name, wide, attributes);
  for (Term& output : outputs) {
    if (IsHalf(inputs[0].dtype()) && output.dtype() == DType::kFloat32) {
      output = output.Cast(inputs[0].dtype());
    }
  }
  return outputs;
}

Call CallOf(Graph& body, const Terms& inputs, const Attributes& attributes) {
  Call call = {body, {inputs.begin(), inputs.end()}, attributes};
  for (const int64_t place : IntsAttribute(attributes, kLeftOut, Shape())) {
    if (place < 0 || place > std::ssize(call.inputs)) throw InputError("it has no input {}", place);
    call.inputs.emplace(call.inputs.begin() + place);
  }
  return call;
}

// C++ evaluates the arguments of a call in any order, but strategy files hold the parts' names. So
// parts are ordered, and numbered, as the outputs need them. Those that none needs are dropped.
void PutInOrder(Graph& body) {
  std::map<ValueId, Node*> makers;
  for (Node& node : body.nodes) {
    for (const ValueId output : node.outputs) makers[output] = &node;
  }
  std::vector<Node> ordered;
  std::map<std::string, int> uses;
  const std::function<void(ValueId)> need = [&](ValueId value) {
    if (!makers.contains(value)) return;
    Node& node = *makers[value];
    for (const ValueId output : node.outputs) makers.erase(output);
    for (const ValueId input : node.inputs) need(input);
    if (const int use = ++uses[node.name]; use > 1) node.name += fmt::format("_{}", use);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      body.values[node.outputs[i]].name = i == 0 ? node.name : fmt::format("{}:{}", node.name, i);
    }
    ordered.push_back(std::move(node));
  };
  for (const GraphOutput& output : body.outputs) need(output.value);
  body.nodes = std::move(ordered);
}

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

// Whether some parts read the value, and none of them has a loop over this dimension.
bool IsBroadcast(const Graph& body, ValueId value, size_t dim) {
  bool read = false;
  for (const Node& part : body.nodes) {
    for (size_t i = 0; i < part.inputs.size(); ++i) {
      if (part.inputs[i] == value && part.rule.inputs[i][dim]) return false;
      read = read || part.inputs[i] == value;
    }
  }
  return read;
}

Terms AddInputsOf(const Graph& graph, const Node& node, Graph& body) {
  Terms inputs;
  for (const ValueId input : node.inputs)
    inputs.emplace_back(body, body.AddInput("", graph.type(input)));
  return inputs;
}

}  // namespace

std::optional<Graph> ExpandBy(decltype(OpDef::expand) expand, const Graph& graph,
                              const Node& node) {
  if (expand == nullptr) return std::nullopt;
  Graph body;
  const Terms outputs = expand(CallOf(body, AddInputsOf(graph, node, body), node.attributes));
  if (outputs.size() != node.outputs.size()) return std::nullopt;
  Finish(body, outputs);
  return body;
}

Graph Expand(const Graph& graph, const Node& node) {
  Graph body;
  const Terms inputs = AddInputsOf(graph, node, body);
  Terms outputs = IsWidened(*node.op, graph.types(node.inputs))
                      ? ExpandWidened(*node.op, inputs, node.attributes)
                      : node.op->expand(CallOf(body, inputs, node.attributes));
  // Optional outputs that nobody has asked for are not made.
  const int64_t wanted = IntAttribute(node.attributes, "num_outputs", INT64_MAX);
  if (wanted > 0 && wanted < std::ssize(outputs))
    outputs.erase(outputs.begin() + wanted, outputs.end());
  if (outputs.size() == 1 && body.values[outputs[0].value()].constant) {
    body.AddOutput("", outputs[0].value());
    outputs.clear();
  }
  Finish(body, outputs);
  return body;
}

void Finish(Graph& body, const Terms& outputs) {
  std::set<ValueId> taken;
  for (const Term& output : outputs) {
    const bool has_own_part =
        !body.values[output.value()].loaded() && taken.insert(output.value()).second;
    body.AddOutput("", (has_own_part ? output : output.Map("Identity")).value());
  }
  PutInOrder(body);
}

std::vector<FactorMap> FactorsOfParts(const ShardingRule& rule, const Graph& body) {
  const FactorClasses classes(body, FactorClasses::kAsPinsSpread);
  std::map<size_t, std::optional<size_t>> factor_of_class;
  const auto note = [&](ValueId value, const FactorMap& map) {
    for (size_t d = 0; d < map.size(); ++d) {
      if (map[d]) factor_of_class.emplace(classes.OfDim(value, d), map[d]);
    }
  };
  for (size_t i = 0; i < body.inputs.size(); ++i) note(body.inputs[i].value, rule.inputs[i]);
  for (size_t i = 0; i < body.outputs.size(); ++i) note(body.outputs[i].value, rule.outputs[i]);
  std::vector<FactorMap> parts(body.nodes.size());
  for (size_t n = 0; n < parts.size(); ++n) {
    for (size_t f = 0; f < body.nodes[n].rule.factors.size(); ++f) {
      const std::optional<size_t> factor = factor_of_class[classes.OfFactor(n, f)];
      parts[n].push_back(std::ranges::count(parts[n], factor) == 0 ? factor : std::nullopt);
    }
  }
  return parts;
}

Signature SignatureOf(const Graph& body) {
  const FactorClasses classes(body, FactorClasses::kAsPinsSpread);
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
      const bool reduced = !in_outputs.contains(id);
      if (reduced && !in_inputs.contains(id)) continue;
      if (reduced && part.factors[f].kind == Factor::Kind::kReduced)
        rule.reduction = part.reduction;
      if (factor_of_class.contains(id)) continue;
      factor_of_class[id] = rule.AddFactor(
          classes.Blocks(id), reduced ? Factor::Kind::kReduced : Factor::Kind::kParallel);
    }
  }
  const auto map_of = [&](ValueId value, bool input) {
    FactorMap map;
    for (const int64_t size : body.type(value).shape) {
      const auto found = factor_of_class.find(classes.OfDim(value, map.size()));
      if (found != factor_of_class.end() && std::ranges::count(map, found->second) == 0) {
        map.emplace_back(found->second);
      } else if (input && (size != 1 || !IsBroadcast(body, value, map.size()))) {
        map.emplace_back(rule.AddFactor(size, Factor::Kind::kWhole));
      } else {
        map.emplace_back();
      }
    }
    return map;
  };
  for (const GraphInput& input : body.inputs) rule.inputs.push_back(map_of(input.value, true));
  for (const GraphOutput& output : body.outputs) {
    rule.outputs.push_back(map_of(output.value, false));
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
    part.part_of = node.part_of;
    part.part_of.push_back(node.op->name);
    for (ValueId& id : part.inputs) id = outer.at(id);
    for (ValueId& id : part.outputs) id = outer.at(id);
    if (node.key) part.key = node.key;
    part.turn = node.turn;
    if (!part.stage) part.stage = node.stage;
    if (part.source.empty()) part.source = node.source;
  }
  if (!node.lead) return parts;
  std::vector<FactorMap> factors = FactorsOfParts(node.rule, body);
  for (size_t n = 0; n < parts.size(); ++n) {
    for (std::optional<size_t>& f : factors[n]) f = f ? node.lead->factors[*f] : std::nullopt;
    if (!parts[n].pin) parts[n].lead = Lead{node.lead->leader, std::move(factors[n])};
  }
  return parts;
}

}  // namespace partita
