#include "planner/strategy/record.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "planner/strategy/resolve.h"

namespace partita {
namespace {

// With named axes, any order of axes and repeats can be said.
std::vector<DimStrategy> NameAxes(const Sharding& sharding, int ranks, Strategy& strategy) {
  Axes matrix = UsedAxes(sharding);
  for (const Axis& axis : Complement(matrix, ranks)) matrix.push_back(axis);
  std::ranges::sort(matrix, std::greater(), &Axis::stride);
  for (const Axis& axis : matrix) {
    strategy.alias_name.push_back(fmt::format("axis{}", strategy.alias_name.size()));
    strategy.device_matrix.push_back(axis.size);
  }
  std::vector<DimStrategy> factors(sharding.size());
  for (size_t f = 0; f < factors.size(); ++f) {
    for (const Axis& axis : sharding[f].axes) {
      factors[f].axes.push_back(
          strategy.alias_name[std::ranges::find(matrix, axis) - matrix.begin()]);
    }
  }
  return factors;
}

Strategy StrategyOf(const Graph& graph, const FactorClasses& classes, size_t node,
                    const Placement& placement, int ranks) {
  const Node& of = graph.nodes[node];
  Strategy strategy;
  const std::vector<DimStrategy> factors = FillsInOrder(placement.sharding, ranks)
                                               ? InPieces({PiecesOf(placement.sharding)})[0]
                                               : NameAxes(placement.sharding, ranks, strategy);
  strategy.inputs = StrategiesOf(of.rule.inputs, factors);
  for (size_t f = 0; f < factors.size(); ++f) {
    if (factors[f] != DimStrategy() && !of.rule.InInputs(f))
      strategy.outputs = StrategiesOf(of.rule.outputs, factors);
  }
  if (strategy.inputs.size() > of.named_inputs) strategy.inputs.resize(of.named_inputs);
  // Units are written only where the planner would not find them by itself.
  Sharding open = placement.sharding;
  for (FactorCut& cut : open) cut.blocks = 0;
  if (Place(graph, classes, node, open).sharding == placement.sharding) return strategy;
  for (size_t i = 0; i < strategy.inputs.size(); ++i) {
    Shape& units =
        strategy.units.emplace_back(of.rule.LoopSizes(i, graph.type(of.inputs[i]).shape));
    for (size_t d = 0; d < units.size(); ++d) {
      const std::optional<size_t> f = of.rule.inputs[i][d];
      const bool cut = f && !placement.sharding[*f].axes.empty() && units[d] > 0;
      units[d] = cut ? units[d] / placement.sharding[*f].blocks : 1;
    }
  }
  return strategy;
}

const std::string& OutputName(const Graph& graph, const Node& node) {
  return graph.values[node.outputs[0]].name;
}

}  // namespace

void StrategyRecord::NoteNode(const Graph& graph, const Node& node) {
  ++matches_[node.name];
  if (OutputName(graph, node) != node.name) ++matches_[OutputName(graph, node)];
}

void StrategyRecord::NotePin(const Graph& graph, const Node& node, const Strategy& strategy) {
  pins_.push_back({node.name, OutputName(graph, node), strategy});
}

std::string StrategyRecord::Choose(const std::string& name, const std::string& output) const {
  return matches_.at(name) == 1 ? name : output;
}

std::string StrategyRecord::UniqueName(const Graph& graph, const Node& node) const {
  return Choose(node.name, OutputName(graph, node));
}

std::vector<StrategyEntry> StrategyRecord::Entries(const Graph& graph,
                                                   const std::vector<Placement>& placements,
                                                   int ranks) const {
  std::vector<StrategyEntry> entries;
  for (const Pinned& pin : pins_) entries.push_back({Choose(pin.name, pin.output), pin.strategy});
  const FactorClasses classes(graph);
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    if (node.pin || node.lead || node.op->control > Control::kState) continue;
    entries.push_back(
        {UniqueName(graph, node), StrategyOf(graph, classes, n, placements[n], ranks)});
  }
  // An output that is called like another node matches that too, and so comes after its entry.
  std::ranges::stable_partition(
      entries, [&](const StrategyEntry& entry) { return matches_.at(entry.match) == 1; });
  for (StrategyEntry& entry : entries) entry.match = EscapeGlob(entry.match);
  return entries;
}

}  // namespace partita
