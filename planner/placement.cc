#include "planner/placement.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace partita {
namespace {

void FillBlocks(FactorCut& cut, int64_t class_blocks, int64_t size) {
  if (cut.axes.empty()) {
    cut.blocks = size;
  } else if (cut.blocks == 0) {
    cut.blocks = class_blocks >= CountOf(cut.axes) ? class_blocks : size;
  }
}

// Where inputs disagree, as a batch and a weight that is an input too, the first factor that
// needs no reduction wins.
std::optional<size_t> BatchFactor(const Node& node,
                                  const std::vector<std::optional<size_t>>& batch_dims) {
  std::optional<size_t> best;
  const auto order = [&](size_t f) { return std::pair(node.rule.factors[f].kind, f); };
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::optional<size_t> dim = batch_dims[node.inputs[i]];
    const std::optional<size_t> f = dim ? node.rule.inputs[i][*dim] : std::nullopt;
    if (f && node.rule.factors[*f].cuttable() && (!best || order(*f) < order(*best))) best = f;
  }
  return best;
}

}  // namespace

Placement Place(const Graph& graph, const FactorClasses& classes, size_t node, Sharding sharding) {
  const Node& placed = graph.nodes[node];
  const ShardingRule& rule = placed.rule;
  for (size_t f = 0; f < sharding.size(); ++f) {
    FillBlocks(sharding[f], classes.Blocks(classes.OfFactor(node, f)), rule.factors[f].size);
  }
  Placement placement;
  for (size_t i = 0; i < placed.inputs.size(); ++i) {
    placement.inputs.push_back(InputLayout(rule, sharding, i, graph.type(placed.inputs[i]).shape));
  }
  for (size_t i = 0; i < placed.outputs.size(); ++i) {
    const Shape& shape = graph.type(placed.outputs[i]).shape;
    placement.computed.push_back(OutputLayout(rule, sharding, i, shape));
    Layout& delivered = placement.delivered.emplace_back(placement.computed.back());
    if (!placed.pin || placed.pin->outputs.empty()) continue;
    delivered = {};
    for (FactorCut cut : placed.pin->outputs[i]) {
      const size_t d = delivered.dims.size();
      FillBlocks(cut, classes.Blocks(classes.OfDim(placed.outputs[i], d)), shape[d]);
      delivered.dims.push_back(CutOf(shape[d], cut));
    }
  }
  placement.sharding = std::move(sharding);
  return placement;
}

std::vector<Placement> PlaceByBatch(const Graph& graph, int ranks) {
  const FactorClasses classes(graph);
  std::vector<std::optional<size_t>> batch_dims(graph.values.size());
  for (const GraphInput& input : graph.inputs) {
    if (input.batch && !graph.type(input.value).shape.empty()) batch_dims[input.value] = 0;
  }
  std::vector<Placement> placements;
  for (const Node& node : graph.nodes) {
    Sharding sharding(node.rule.factors.size());
    if (const std::optional<size_t> batch = BatchFactor(node, batch_dims)) {
      sharding[*batch].axes = Merged({{ranks, 1}});
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const FactorMap& map = node.rule.outputs[i];
        const auto found = std::ranges::find(map, batch);
        if (found != map.end()) batch_dims[node.outputs[i]] = found - map.begin();
      }
    }
    placements.push_back(
        Place(graph, classes, placements.size(), node.pin ? node.pin->sharding : sharding));
  }
  return placements;
}

}  // namespace partita
