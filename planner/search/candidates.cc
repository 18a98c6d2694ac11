#include "planner/search/candidates.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <utility>

#include "graph/factor_classes.h"
#include "planner/placement.h"

namespace partita {
namespace {

constexpr size_t kMaxMeshes = 9;
constexpr size_t kMaxFromPins = 4;

}  // namespace

std::vector<Axes> MeshesOf(int ranks, int ranks_per_host) {
  std::vector<int> inner;
  for (int size = ranks / 2; size > 1; --size) {
    if (ranks % size == 0) inner.push_back(size);
  }
  if (inner.empty()) return {Merged({{ranks, 1}})};
  std::vector<Axes> meshes;
  for (size_t i = 0; i < inner.size(); ++i) {
    const bool selected = i * kMaxMeshes % inner.size() < kMaxMeshes;
    if (selected || inner[i] == ranks_per_host) {
      meshes.push_back(DeviceMatrix({ranks / inner[i], inner[i]}, ranks));
    }
  }
  return meshes;
}

std::vector<Sharding> CandidatesOn(const Axes& mesh, const ShardingRule& rule) {
  std::vector<Sharding> candidates = {Sharding(rule.factors.size())};
  for (const Axis& axis : mesh) {
    std::vector<Sharding> extended;
    for (const Sharding& sharding : candidates) {
      for (size_t f = 0; f < rule.factors.size(); ++f) {
        if (!rule.factors[f].cuttable() || rule.factors[f].size < 2) continue;
        Axes& axes = extended.emplace_back(sharding)[f].axes;
        axes.push_back(axis);
        axes = Merged(axes);
      }
      extended.push_back(sharding);
    }
    candidates = std::move(extended);
  }
  return candidates;
}

std::vector<std::vector<Sharding>> CandidatesFromPins(const Graph& graph) {
  std::vector<std::vector<std::pair<size_t, const FactorMap*>>> ends(graph.values.size());
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      ends[node.inputs[i]].emplace_back(n, &node.rule.inputs[i]);
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      ends[node.outputs[i]].emplace_back(n, &node.rule.outputs[i]);
    }
  }
  const FactorClasses classes(graph);
  std::deque<std::pair<ValueId, Layout>> spreading;
  const auto spread = [&](size_t n, const Sharding& sharding) {
    const Node& node = graph.nodes[n];
    const Placement placement = Place(graph, classes, n, sharding);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!graph.values[node.inputs[i]].loaded()) {
        spreading.emplace_back(node.inputs[i], WithoutHalo(placement.inputs[i]));
      }
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      spreading.emplace_back(node.outputs[i], placement.delivered[i]);
    }
  };
  for (const GraphInput& input : graph.inputs) {
    if (input.layout) spreading.emplace_back(input.value, *input.layout);
  }
  const std::vector<size_t> leaders = LeadersOf(graph);
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    if (const std::optional<Pin>& pin = graph.nodes[leaders[n]].pin)
      spread(n, leaders[n] == n ? pin->sharding : Following(graph.nodes[n], pin->sharding));
  }
  std::vector<std::vector<Sharding>> candidates(graph.nodes.size());
  for (; !spreading.empty(); spreading.pop_front()) {
    const auto& [value, layout] = spreading.front();
    for (const auto& [n, operand] : ends[value]) {
      if (graph.nodes[leaders[n]].pin || candidates[n].size() == kMaxFromPins) continue;
      const Sharding sharding =
          Continuing(graph.nodes[n].rule, *operand, graph.type(value).shape, layout);
      if (UsedAxes(sharding).empty() || std::ranges::count(candidates[n], sharding) > 0) continue;
      candidates[n].push_back(sharding);
      spread(n, sharding);
    }
  }
  return candidates;
}

}  // namespace partita
