#include "graph/define/body.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "graph/define/composition.h"

namespace partita {
namespace {

// The values that are read before any of the sketch's nodes makes them.
void NoteCaptured(std::span<const Node> nodes, const Sketch& sketch, std::set<ValueId>& captured) {
  std::set<ValueId> own(sketch.arguments.begin(), sketch.arguments.end());
  const auto read = [&](ValueId id) {
    if (!own.contains(id)) captured.insert(id);
  };
  for (const Node& node : nodes) {
    std::ranges::for_each(ValuesNeededBy(node), read);
    own.insert(node.outputs.begin(), node.outputs.end());
  }
  std::ranges::for_each(sketch.results, read);
}

}  // namespace

Types TypesOf(const Terms& terms) {
  Types types;
  for (const Term& term : terms) types.push_back({term.dtype(), term.shape()});
  return types;
}

Types TypesTakenBy(const Graph& body) {
  Types types;
  for (const GraphInput& input : body.inputs) types.push_back(body.type(input.value));
  return types;
}

Types TypesGivenBy(const Graph& body) {
  Types types;
  for (const GraphOutput& output : body.outputs) types.push_back(body.type(output.value));
  return types;
}

Terms Part(const Terms& terms, size_t first, size_t count) {
  const auto part = std::span(terms).subspan(first, std::min(count, terms.size() - first));
  return {part.begin(), part.end()};
}

Terms Joined(std::initializer_list<Terms> lists) {
  Terms all;
  for (const Terms& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Body WriteBody(const Types& inputs, const BodyWriter& write) {
  const auto body = std::make_shared<Graph>();
  Terms terms;
  for (const TensorType& type : inputs) terms.emplace_back(*body, body->AddInput("", type));
  for (const Term& output : write(*body, terms)) body->AddOutput("", output.value());
  return body;
}

Terms Inline(Graph& graph, const Graph& body, const Terms& inputs) {
  std::map<ValueId, ValueId> outer;
  for (size_t i = 0; i < body.inputs.size(); ++i) outer[body.inputs[i].value] = inputs[i].value();
  const auto renamed = [&](ValueId id) {
    const auto [entry, added] = outer.try_emplace(id, graph.values.size());
    if (added) graph.values.push_back(body.values[id]);
    return entry->second;
  };
  CheckNodeCount(std::ssize(graph.nodes) + std::ssize(body.nodes));
  for (const Node& node : body.nodes) RenameValues(graph.nodes.emplace_back(node), renamed);
  Terms outputs;
  for (const GraphOutput& output : body.outputs) outputs.emplace_back(graph, renamed(output.value));
  return outputs;
}

Extracted Extract(Graph& graph, const std::vector<Sketch>& sketches) {
  const auto nodes_of = [&](size_t s) {
    const size_t end = s + 1 < sketches.size() ? sketches[s + 1].first_node : graph.nodes.size();
    return std::span(graph.nodes).first(end).subspan(sketches[s].first_node);
  };
  std::set<ValueId> captured;
  for (size_t s = 0; s < sketches.size(); ++s) NoteCaptured(nodes_of(s), sketches[s], captured);
  Extracted extracted = {{}, {captured.begin(), captured.end()}};
  for (size_t s = 0; s < sketches.size(); ++s) {
    const auto body = std::make_shared<Graph>();
    std::map<ValueId, ValueId> inner;
    for (const auto* inputs : {&sketches[s].arguments, &std::as_const(extracted.captured)}) {
      for (const ValueId id : *inputs)
        inner[id] = body->AddInput(graph.values[id].name, graph.type(id));
    }
    const auto renamed = [&](ValueId id) {
      if (!inner.contains(id))
        inner[id] = body->AddPlaceholder(graph.values[id].name, graph.type(id));
      return inner[id];
    };
    for (Node& node : nodes_of(s)) RenameValues(body->nodes.emplace_back(std::move(node)), renamed);
    for (const ValueId result : sketches[s].results) body->AddOutput("", renamed(result));
    extracted.bodies.push_back(body);
  }
  graph.nodes.resize(sketches.front().first_node);
  return extracted;
}

std::vector<const Graph*> BodiesOf(const Node& node) {
  std::vector<const Graph*> bodies;
  for (const auto& [name, attribute] : node.attributes) {
    if (const Body* body = std::get_if<Body>(&attribute)) bodies.push_back(body->get());
  }
  return bodies;
}

bool LacksSeed(const Node& node) {
  return node.op->Knows("seed") && FloatAttribute(node.attributes, "seed", 0) < 0;
}

bool Draws(const Graph& graph, const Node& node, bool only_unseeded) {
  const auto any_draws = [](const Graph& body, bool unseeded) {
    return std::ranges::any_of(body.nodes,
                               [&](const Node& part) { return Draws(body, part, unseeded); });
  };
  if (node.op->control == Control::kNested) {
    return !(only_unseeded && node.key) &&
           std::ranges::any_of(BodiesOf(node),
                               [&](const Graph* body) { return any_draws(*body, only_unseeded); });
  }
  if (!node.op->Knows("seed") || (only_unseeded && !LacksSeed(node))) return false;
  // An operator that takes a seed may still draw nothing, as a Dropout outside training does.
  return node.op->draws || (node.op->expand != nullptr && any_draws(Expand(graph, node), false));
}

Terms ApplyScan(Graph& graph, const ScanOperands& operands, const BodyWriter& write) {
  const Terms inputs = Joined({operands.states, operands.sliced, operands.captured});
  Types types = TypesOf(inputs);
  for (TensorType& slice : std::span(types).subspan(operands.states.size(), operands.sliced.size()))
    slice.shape.erase(slice.shape.begin());
  const Body body = WriteBody(types, write);
  const Terms outputs = ApplyAll(graph, "Scan", inputs,
                                 {{"body", body},
                                  {"states", std::ssize(operands.states)},
                                  {"sliced", std::ssize(operands.sliced)},
                                  {"turns", operands.turns},
                                  {"reverse", operands.reverse ? 1 : 0}});
  return Part(outputs, 0, body->outputs.size());
}

}  // namespace partita
