#include "planner/placement.h"

#include <algorithm>
#include <numeric>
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
  placement.fetched = placement.inputs;
  for (const auto& [place, reach] : placed.shared_reaches) {
    std::optional<Reach>& halo = placement.fetched[place.first].dims[place.second].halo;
    if (halo) halo = reach;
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

std::vector<size_t> LeadersOf(const Graph& graph) {
  std::vector<std::optional<size_t>> makers(graph.values.size());
  std::vector<size_t> leaders;
  for (const Node& node : graph.nodes) {
    const size_t own = leaders.size();
    // A leader that has been simplified away leaves its followers free.
    leaders.push_back(node.lead ? makers[node.lead->leader].value_or(own) : own);
    makers[node.outputs[0]] = own;
  }
  return leaders;
}

Sharding Following(const Node& node, const Sharding& leaders) {
  Sharding sharding(node.rule.factors.size());
  for (size_t f = 0; f < sharding.size(); ++f) {
    const std::optional<size_t> led = node.lead.value().factors[f];
    if (!led || !node.rule.factors[f].cuttable()) continue;
    FactorCut& cut = sharding[f] = leaders[*led];
    if (cut.blocks != 0 && node.rule.factors[f].size % cut.blocks != 0) cut.blocks = 0;
  }
  DropClashingCuts(node.rule, sharding);
  return sharding;
}

Sharding Continuing(const ShardingRule& rule, const FactorMap& operand, const Shape& shape,
                    const Layout& layout) {
  Sharding sharding(rule.factors.size());
  for (size_t d = 0; d < shape.size(); ++d) {
    const std::optional<size_t> f = operand[d];
    const Cut& cut = layout.dims[d];
    if (!f || !rule.factors[*f].cuttable()) continue;
    sharding[*f] = {cut.axes,
                    cut.unit == 1 ? 0 : std::gcd(shape[d] / cut.unit, rule.factors[*f].size)};
  }
  return sharding;
}

Sharding Unrepeated(const Node& node, Sharding sharding, int ranks) {
  const Axes repeats = Complement(UsedAxes(sharding), ranks);
  if (!node.update || !node.update->spread || repeats.empty()) return sharding;
  const auto largest = [&](const Sharding& cuts) {
    int64_t elements = 1;
    for (size_t f = 0; f < cuts.size(); ++f) {
      const int64_t size = node.rule.factors[f].size;
      const int64_t blocks = cuts[f].blocks == 0 ? size : cuts[f].blocks;
      const int pieces = CountOf(cuts[f].axes);
      if (size > 0) elements *= DivideUp(blocks, pieces) * (size / blocks);
    }
    return elements;
  };
  Sharding best = sharding;
  for (size_t f = 0; f < sharding.size(); ++f) {
    Sharding finer = sharding;
    if (finer[f].axes.empty()) finer[f].blocks = node.rule.factors[f].size;
    finer[f].axes.insert(finer[f].axes.end(), repeats.begin(), repeats.end());
    finer[f].axes = Merged(finer[f].axes);
    if (largest(finer) < largest(best)) best = std::move(finer);
  }
  return best;
}

std::vector<Placement> PlaceByBatch(const Graph& graph, int ranks) {
  const FactorClasses classes(graph);
  const std::vector<size_t> leaders = LeadersOf(graph);
  std::vector<std::optional<size_t>> batch_dims(graph.values.size());
  std::vector<std::optional<Layout>> homes(graph.values.size());  // As each was first wanted.
  for (const GraphInput& input : graph.inputs) {
    if (input.batch && !graph.type(input.value).shape.empty()) batch_dims[input.value] = 0;
    homes[input.value] = input.layout;
  }
  std::vector<Placement> placements;
  for (const Node& node : graph.nodes) {
    const size_t n = placements.size();
    Sharding sharding(node.rule.factors.size());
    const std::optional<Layout> home = node.update ? homes[node.update->weight] : std::nullopt;
    const std::optional<size_t> batch = home ? std::nullopt : BatchFactor(node, batch_dims);
    if (batch) sharding[*batch].axes = Merged({{ranks, 1}});
    for (size_t i = 0; batch && i < node.outputs.size(); ++i) {
      const FactorMap& map = node.rule.outputs[i];
      const auto found = std::ranges::find(map, batch);
      if (found != map.end()) batch_dims[node.outputs[i]] = found - map.begin();
    }
    if (node.pin) {
      sharding = node.pin->sharding;
    } else if (leaders[n] != n) {
      sharding = Following(node, placements[leaders[n]].sharding);
    } else if (home) {
      sharding =
          Continuing(node.rule, node.rule.outputs[0], graph.type(node.outputs[0]).shape, *home);
    }
    placements.push_back(Place(graph, classes, n, Unrepeated(node, sharding, ranks)));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!homes[node.inputs[i]]) homes[node.inputs[i]] = WithoutHalo(placements[n].inputs[i]);
    }
  }
  return placements;
}

}  // namespace partita
