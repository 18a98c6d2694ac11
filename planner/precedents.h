// What a function's earlier plans, for other shapes, mean for its next one.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "planner/placement.h"
#include "proto/plan.pb.h"

namespace partita {

// The cuts that a search has chosen for a prepared graph.
struct Precedent {
  uint64_t outline = 0;             // A digest of all but the graph's sizes.
  double work = 0;                  // Its predicted seconds on one rank.
  std::vector<Sharding> shardings;  // Of each node.
  std::vector<Shape> sizes;         // Of each node's factors.
};

// A value: a plan keeps the one that it was made with.
class Precedents {
 public:
  // Notes how the plan lays out its large constants. One that is known already takes the new layout
  // only if its shards are smaller, so weights move only a few times. Returns whether any has
  // moved, which voids the earlier cuts.
  bool NoteWeights(const pb::Plan& plan);
  // Whether the plan loads a constant in larger shards than it is held in.
  bool Outdates(const pb::Plan& plan) const;
  // Sets Value::held, for a graph that these ranks are to run.
  void MarkHeld(Graph& graph, const Team& team = {}) const;
  // The first ranks that hold this constant, if any do.
  std::optional<Team> HolderOf(const Value& value) const;

  bool has_stages() const {
    return std::ranges::any_of(weights_,
                               [](const auto& held) { return held.first.second.size > 0; });
  }

  void Add(std::shared_ptr<const Precedent> precedent) { cuts_.push_back(std::move(precedent)); }
  // The cuts for a graph of this outline with from half to twice as much work, or null.
  const Precedent* Like(uint64_t outline, double work) const;

 private:
  std::map<std::pair<std::string, Team>, Layout> weights_;  // By their places in their files.
  std::vector<std::shared_ptr<const Precedent>> cuts_;
};

// None for a graph so small that a search takes no time.
std::optional<uint64_t> OutlineOf(const Graph& graph);

Precedent PrecedentOf(uint64_t outline, double work, const Graph& graph,
                      const std::vector<Placement>& placements);
std::vector<Placement> PlaceLike(const Graph& graph, const Precedent& precedent);

}  // namespace partita
