#include "planner/search/candidates.h"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "planner/placement.h"

namespace partita {
namespace {

constexpr size_t kMostPairs = 9;
constexpr size_t kMostBlockings = 4;  // For each number of axes.
constexpr size_t kMostGridDims = 4;
constexpr size_t kMaxFromPins = 4;

// Each way of writing `ranks` as a product of `count` factors from 2 to `most`, in falling order.
// The most even come first.
std::vector<Shape> Factorings(int ranks, size_t count, int most) {
  if (count == 0) return ranks == 1 ? std::vector<Shape>(1) : std::vector<Shape>();
  std::vector<Shape> found;
  for (int size = 2; size <= std::min(ranks, most); ++size) {
    if (ranks % size != 0) continue;
    for (Shape& rest : Factorings(ranks / size, count - 1, size)) {
      rest.insert(rest.begin(), size);
      found.push_back(std::move(rest));
    }
  }
  return found;
}

}  // namespace

Candidates::Candidates(const Graph& graph, int ranks, int ranks_per_host)
    : graph_(graph), classes_(graph, FactorClasses::kAsPinsSpread), too_wide_(graph.nodes.size()) {
  AddPairs(ranks, ranks_per_host);
  FindGrids(ranks);
  SpareWideNodes();
}

// Each way of writing `ranks` as a product of two, or for a prime the one axis. If there are many,
// an even selection that includes the mesh whose inner axis is a host.
void Candidates::AddPairs(int ranks, int ranks_per_host) {
  std::vector<int> inner;
  for (int size = ranks / 2; size > 1; --size) {
    if (ranks % size == 0) inner.push_back(size);
  }
  if (inner.empty()) meshes_ = {Merged({{ranks, 1}})};
  for (size_t i = 0; i < inner.size(); ++i) {
    if (i * kMostPairs % inner.size() < kMostPairs || inner[i] == ranks_per_host) {
      meshes_.push_back(DeviceMatrix({ranks / inner[i], inner[i]}, ranks));
    } else {
      some_untried_ = true;
    }
  }
}

void Candidates::AddBlocks(int ranks, size_t dims) {
  std::vector<Shape> blockings = Factorings(ranks, dims, ranks);
  const size_t most = dims > kMostGridDims ? 0 : kMostBlockings;
  if (blockings.size() > most) {
    some_untried_ = true;
    blockings.resize(most);
  }
  for (const Shape& sizes : blockings) meshes_.push_back(DeviceMatrix(sizes, ranks));
}

// A value is a grid along each dimension that some node reads through a reach.
void Candidates::FindGrids(int ranks) {
  along_grid_.resize(classes_.size());
  std::map<ValueId, std::set<size_t>> dims_of;
  size_t most = 0;
  for (const Node& node : graph_.nodes) {
    for (const auto& [place, reach] : node.rule.reaches) {
      const ValueId value = node.inputs[place.first];
      along_grid_[classes_.OfDim(value, place.second)] = true;
      dims_of[value].insert(place.second);
      most = std::max(most, dims_of[value].size());
    }
  }
  for (size_t dims = 3; dims <= most; ++dims) AddBlocks(ranks, dims);
}

// A Concat of many inputs that is cut along its axis needs an exchange for each. That seldom pays,
// and in a dense net its pricing would take longer than all the rest.
void Candidates::SpareWideNodes() {
  constexpr size_t kWide = 8;
  constexpr size_t kMostWideReaches = 256;
  size_t reaches = 0;
  for (const Node& node : graph_.nodes) {
    if (!node.pin && node.rule.reaches.size() > kWide) reaches += node.rule.reaches.size();
  }
  for (size_t n = 0; n < graph_.nodes.size() && reaches > kMostWideReaches; ++n) {
    const Node& node = graph_.nodes[n];
    if (node.pin || node.rule.reaches.size() <= kWide) continue;
    const std::vector<size_t> factors = FactorsToCut(n, 1);
    too_wide_[n] = std::ranges::any_of(factors, [&](size_t f) { return !node.rule.HasReach(f); });
    some_untried_ = some_untried_ || too_wide_[n];
  }
}

// A loop of one position is worth cutting along a grid: the edge u[-1:] then stays on one rank.
std::vector<size_t> Candidates::FactorsToCut(size_t node, size_t axes) const {
  const ShardingRule& rule = graph_.nodes[node].rule;
  std::vector<size_t> factors;
  for (size_t f = 0; f < rule.factors.size(); ++f) {
    const bool grid = along_grid_[classes_.OfFactor(node, f)];
    if (!rule.factors[f].cuttable() || (axes > 2 && !grid)) continue;
    const bool reaches = grid && rule.HasReach(f);
    if (rule.factors[f].size >= (reaches ? 1 : 2) && !(reaches && too_wide_[node]))
      factors.push_back(f);
  }
  return factors;
}

std::vector<Sharding> Candidates::On(const Axes& mesh, size_t node) const {
  const bool blocks = mesh.size() > 2;
  const std::vector<size_t> factors = FactorsToCut(node, mesh.size());
  std::vector<Sharding> candidates = {Sharding(graph_.nodes[node].rule.factors.size())};
  for (const Axis& axis : mesh) {
    std::vector<Sharding> extended;
    for (const Sharding& sharding : candidates) {
      for (const size_t f : factors) {
        if (blocks && !sharding[f].axes.empty()) continue;
        Axes& axes = extended.emplace_back(sharding)[f].axes;
        axes.push_back(axis);
        axes = Merged(axes);
      }
      extended.push_back(sharding);
    }
    candidates = std::move(extended);
  }
  std::erase_if(candidates, [&](const Sharding& sharding) {
    const size_t used = UsedAxes(sharding).size();
    return blocks && used > 0 && used < std::min(mesh.size(), factors.size());
  });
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
