#include "planner/pipeline/stage.h"

#include <algorithm>

#include "graph/passes/access.h"
#include "planner/cost/cost.h"
#include "planner/precedents.h"

namespace partita {
namespace {

std::set<size_t> NodesOfStage(const std::vector<PartOutline>& parts, int stage) {
  std::set<size_t> nodes;
  for (const PartOutline& part : parts) {
    if (part.stage == stage) nodes.insert(part.nodes.begin(), part.nodes.end());
  }
  return nodes;
}

// Under the modes that do not search, what a stage receives is cut as the graph's inputs are.
void MarkBatchInputs(const Chain& chain, Subgraph& own) {
  const FactorClasses classes(chain.graph());
  std::set<size_t> batches;
  for (const GraphInput& input : chain.graph().inputs) {
    if (input.batch && !chain.graph().type(input.value).shape.empty())
      batches.insert(classes.OfDim(input.value, 0));
  }
  for (GraphInput& input : own.graph.inputs) {
    const ValueId outer = own.Outer(input.value);
    input.batch = !chain.IsWeight(outer) && !chain.graph().type(outer).shape.empty() &&
                  batches.contains(classes.OfDim(outer, 0));
  }
}

}  // namespace

std::optional<Layout> GivenLayout(const Chain& chain, ValueId value, const Team& team, int ranks) {
  const std::optional<size_t> input = chain.InputOf(value);
  if (!input) return std::nullopt;
  const std::optional<Layout>& given = chain.graph().inputs[*input].layout;
  const bool here =
      given && given->team.first == team.first && given->team.SizeAmong(ranks) == team.size;
  return here || !chain.IsWeight(value) ? given : std::nullopt;
}

StageCuts::StageCuts(const Chain& chain, const Graph& micro, const std::vector<PartOutline>& parts,
                     int stage, const Site& site, int micro_batches, const PlanOptions& options)
    : chain_(chain),
      ranks_(site.team.size),
      nodes_(NodesOfStage(parts, stage)),
      own_(micro, nodes_) {
  Graph& graph = own_.graph;
  DropPinsOfOtherStages(graph);
  Weigh(parts, stage, micro_batches);
  const Team team = ranks_ == options.ranks ? Team() : site.team;
  for (GraphInput& input : graph.inputs) {
    const ValueId outer = own_.Outer(input.value);
    input.layout = GivenLayout(chain, outer, site.team, options.ranks);
    if (!input.layout || input.layout->team != team || chain.batched().dims[outer]) {
      input.layout.reset();
    } else {
      input.layout->team = {};
    }
  }
  if (options.precedents) options.precedents->MarkHeld(graph, team);
  MarkViews(graph);
  machine_ = WithDrift(site.machine, UncutSeconds(site.machine, graph), ranks_);
}

void StageCuts::Choose(int64_t memory_limit, const PlanOptions& options) {
  const Graph& graph = own_.graph;
  if (options.mode != Mode::kAutoParallel) {
    MarkBatchInputs(chain_, own_);
    placements_ = PlaceByBatch(graph, ranks_);
  } else if (!graph.nodes.empty()) {
    search_ = std::make_unique<Search>(
        graph,
        SearchOptions{ranks_, machine_, ranks_ > 1 ? memory_limit : INT64_MAX,
                      options.search_mode == SearchMode::kShardingPropagation, /*bounds=*/false});
    placements_ = search_->best().placements;
  }
}

// A roaming node keeps the pin of its own stage only where that fits the ranks.
void StageCuts::DropPinsOfOtherStages(Graph& graph) const {
  for (Node& node : graph.nodes) {
    if (!node.pin) continue;
    Axes axes = UsedAxes(node.pin->sharding);
    for (const Sharding& output : node.pin->outputs)
      std::ranges::copy(UsedAxes(output), std::back_inserter(axes));
    const auto fits = [&](const Axis& axis) { return ranks_ % (axis.size * axis.stride) == 0; };
    if (!std::ranges::all_of(axes, fits)) node.pin.reset();
  }
}

// Also gives the graph its outputs: what other stages and the caller get.
void StageCuts::Weigh(const std::vector<PartOutline>& parts, int stage, int micro_batches) {
  Graph& graph = own_.graph;
  const Batched& batched = chain_.batched();
  std::set<size_t> often;
  std::set<ValueId> made;
  std::set<ValueId> leaving;
  for (const PartOutline& part : parts) {
    if (part.stage != stage) {
      leaving.insert(part.inputs.begin(), part.inputs.end());
      continue;
    }
    made.insert(part.outputs.begin(), part.outputs.end());
    if (part.kind != pb::Part::closing) often.insert(part.nodes.begin(), part.nodes.end());
  }
  std::set<ValueId> repeated;
  auto node = graph.nodes.begin();
  for (auto n = nodes_.begin(); n != nodes_.end(); ++n, ++node) {
    if (!often.contains(*n)) continue;
    repeated.insert(node->inputs.begin(), node->inputs.end());
    if (batched.totals[own_.Outer(node->outputs[0])]) {
      node->repeats = micro_batches;
    } else {
      repeated.insert(node->outputs.begin(), node->outputs.end());
    }
  }
  for (const ValueId id : repeated) graph.values[id].turns *= micro_batches;
  for (const auto& [whole, original] : batched.wholes) leaving.insert(original);
  for (const GraphOutput& output : batched.graph.outputs) {
    if (!made.contains(output.value) || !chain_.MakerOf(output.value)) continue;
    std::optional<size_t> overwrites;
    if (output.overwrites)
      overwrites = own_.InputFor(batched.graph.inputs[*output.overwrites].value);
    graph.outputs.push_back({output.name, own_.Inner(output.value), overwrites});
  }
  for (const ValueId id : made) {
    if (leaving.contains(id) && chain_.MakerOf(id)) graph.outputs.push_back({"", own_.Inner(id)});
  }
  for (const GraphOutput& output : graph.outputs) graph.values[output.value].fused = false;
}

std::map<size_t, Placement> StageCuts::PlacementsIn(const Graph& micro) const {
  Subgraph same(micro, nodes_);
  DropPinsOfOtherStages(same.graph);
  const FactorClasses classes(same.graph);
  std::map<size_t, Placement> placed;
  for (const size_t n : nodes_) {
    const size_t own = placed.size();
    Sharding sharding = placements_[own].sharding;
    const std::optional<size_t> f = chain_.batched().factors[n];
    if (!f || micro.nodes[n].rule.factors[*f].size == graph().nodes[own].rule.factors[*f].size) {
      placed[n] = placements_[own];
      continue;
    }
    sharding[*f].blocks = 0;
    placed[n] = Place(same.graph, classes, own, std::move(sharding));
  }
  return placed;
}

}  // namespace partita
