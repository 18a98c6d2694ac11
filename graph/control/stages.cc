#include "graph/control/stages.h"

#include <algorithm>
#include <map>

#include "graph/passes/gradient.h"
#include "tensor/error.h"

namespace partita {
namespace {

// For each value, whether it can differ from run to run. The others are folded or cheap to repeat.
std::vector<bool> RunTimeValues(const Graph& graph) {
  std::vector<bool> varies(graph.values.size());
  for (const GraphInput& input : graph.inputs) varies[input.value] = true;
  for (const Node& node : graph.nodes) {
    const bool any = node.op->foreign || std::ranges::any_of(ValuesNeededBy(node), [&](ValueId id) {
                       return varies[id];
                     });
    for (const ValueId output : node.outputs) varies[output] = any;
  }
  return varies;
}

// The values of the `staged` nodes that the `live` ones need. A view is left for its reader to
// take.
std::vector<ValueId> ValuesToKeep(const Graph& graph, const std::vector<bool>& staged,
                                  std::span<const ValueId> live, const std::set<ValueId>& made) {
  const std::vector<bool> varies = RunTimeValues(graph);
  std::vector<bool> needed(graph.values.size());
  for (const ValueId id : live) needed[id] = true;
  std::vector<ValueId> kept;
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    for (const ValueId output : node.outputs) {
      if (!needed[output] || !varies[output] || made.contains(output)) continue;
      if (staged[n] && node.op->view == nullptr) {
        kept.push_back(output);
      } else {
        for (const ValueId id : ValuesNeededBy(node)) needed[id] = true;
      }
    }
  }
  return kept;
}

}  // namespace

// A gradient needs the nodes of its forward pass, even if an earlier stage has run them.
std::vector<bool> Stages::NodesFor(const Graph& whole, std::span<const ValueId> values) const {
  std::vector<bool> needed(whole.values.size());
  for (const ValueId id : values) needed[id] = true;
  std::vector<bool> nodes(whole.nodes.size());
  size_t forward_from = nodes.size();
  for (size_t n = nodes.size(); n-- > 0;) {
    const Node& node = whole.nodes[n];
    nodes[n] = std::ranges::any_of(node.outputs, [&](ValueId id) {
      return needed[id] &&
             (!made_.contains(id) || (n >= forward_from && IsInexact(whole.type(id).dtype)));
    });
    if (!nodes[n]) continue;
    for (const ValueId id : ValuesNeededBy(node)) needed[id] = true;
    if (IsGradientRequest(node)) forward_from = std::min(forward_from, n - SpanOf(node));
  }
  return nodes;
}

Stage Stages::StageOf(const Graph& whole, const std::vector<bool>& nodes,
                      std::vector<GraphOutput> outputs) const {
  Stage stage;
  Graph& graph = stage.graph;
  std::map<ValueId, ValueId> inner;
  const auto renamed = [&](ValueId id) {
    const auto [entry, added] = inner.try_emplace(id, graph.values.size());
    if (added) graph.values.push_back(whole.values[id]);
    return entry->second;
  };
  graph.inputs = whole.inputs;
  for (GraphInput& input : graph.inputs) input.value = renamed(input.value);
  std::set<std::string> names;  // A plan knows its inputs by name.
  for (const Value& input : graph.values) names.insert(input.name);
  const auto need = [&](ValueId id) {
    if (inner.contains(id) || whole.values[id].constant) return;
    if (!made_.contains(id))
      throw InputError("inside a loop, a branch or vmap, no shape can depend on data");
    std::string name = whole.values[id].name;
    while (!names.insert(name).second) name += '+';
    inner[id] = graph.AddInput(name, whole.type(id));
    stage.given.push_back(id);
  };
  for (size_t n = 0; n < nodes.size(); ++n) {
    if (!nodes[n]) continue;
    Node node = whole.nodes[n];
    std::ranges::for_each(ValuesNeededBy(node), need);
    if (IsGradientRequest(node)) {
      const auto end = nodes.begin() + static_cast<int64_t>(n);
      node.attributes["span"] = std::count(end - static_cast<int64_t>(SpanOf(node)), end, true);
    }
    RenameValues(graph.nodes.emplace_back(std::move(node)), renamed);
  }
  for (GraphOutput& output : outputs) {
    need(output.value);
    output.value = renamed(output.value);
  }
  graph.outputs = std::move(outputs);
  return stage;
}

Stage Stages::Next(const Graph& whole, ValueId wanted, std::span<const ValueId> live) {
  const std::vector<bool> nodes = NodesFor(whole, {&wanted, 1});
  std::vector<ValueId> results = ValuesToKeep(whole, nodes, live, made_);
  std::erase(results, wanted);
  results.insert(results.begin(), wanted);
  std::vector<GraphOutput> outputs;
  for (const ValueId id : results) outputs.push_back({whole.values[id].name, id});
  Stage stage = StageOf(whole, nodes, std::move(outputs));
  made_.insert(results.begin(), results.end());
  stage.results = std::move(results);
  return stage;
}

Stage Stages::Last(const Graph& whole) const {
  std::vector<ValueId> values;
  for (const GraphOutput& output : whole.outputs) values.push_back(output.value);
  return StageOf(whole, NodesFor(whole, values), whole.outputs);
}

}  // namespace partita
