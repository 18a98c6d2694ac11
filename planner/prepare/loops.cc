#include "planner/prepare/loops.h"

#include <algorithm>
#include <map>

#include "graph/control/flat.h"
#include "graph/control/gradients.h"
#include "graph/define/body.h"
#include "planner/prepare/pin.h"

namespace partita {
namespace {

void NameAfter(Preparation& work, const Node& loop) {
  const std::string prefix = work.record.UniqueName(work.graph, loop) + '/';
  std::map<std::string, int> uses;
  for (Node& node : work.graph.nodes) {
    if (!node.stage) node.stage = loop.stage;
    if (node.keeps_name) PinIfMatched(work, node, work.options.strategies.size());
    const std::string own = node.name;
    while (uses.contains(node.name)) node.name = fmt::format("{}_{}", own, ++uses[own]);
    uses[node.name] = 1;
    node.name.insert(0, prefix);
    for (size_t i = 0; i < node.outputs.size(); ++i)
      work.graph.values[node.outputs[i]].name =
          i == 0 ? node.name : fmt::format("{}:{}", node.name, i);
    if (node.source.empty()) node.source = loop.source;
  }
}

// The graph has no nodes before, and the loop's after.
void SpellOutLoop(Preparation& work, const Node& loop) {
  Graph& graph = work.graph;
  Terms inputs;
  for (const ValueId id : ValuesNeededBy(loop)) inputs.emplace_back(graph, id);
  const Terms results = Inline(graph, *Flattened(graph, loop), inputs);
  NameAfter(work, loop);
  std::map<ValueId, ValueId> outputs;
  for (size_t i = 0; i < results.size(); ++i) outputs[results[i].value()] = loop.outputs[i];
  for (Node& node : graph.nodes) {
    if (outputs.contains(node.outputs[0])) node.outputs[0] = outputs[node.outputs[0]];
  }
  SpellOut(work);
  HoistInvariants(graph.nodes);
  for (Node& node : graph.nodes) {
    node.differentiated = node.differentiated || loop.differentiated;
    node.backward = loop.backward;
  }
}

}  // namespace

void FlattenLoops(Preparation& work) {
  std::vector<Node> flat;
  for (Node& node : std::exchange(work.graph.nodes, {})) {
    if (node.op->control != Control::kNested || !CanRun(node)) {
      flat.push_back(std::move(node));
      continue;
    }
    SpellOutLoop(work, node);
    std::ranges::move(std::exchange(work.graph.nodes, {}), std::back_inserter(flat));
  }
  work.graph.nodes = std::move(flat);
}

}  // namespace partita
