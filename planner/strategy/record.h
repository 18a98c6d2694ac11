// Strategies that reproduce a plan.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "planner/placement.h"
#include "planner/strategy/strategy.h"

namespace partita {

// Watches a graph being pinned and expanded. A user's pin is kept as it was written, since it may
// decide which parts an operator has; every other node is pinned as it was placed.
class StrategyRecord {
 public:
  // Every node that an entry could match is noted, including those that are later dropped.
  void NoteNode(const Graph& graph, const Node& node);
  void NotePart(const Node& part) { matches_[part.name] = 1; }
  // A part's pin is noted before its operator's.
  void NotePin(const Graph& graph, const Node& node, const Strategy& strategy);

  // The node's name if that matches no other node, and else its first output's.
  std::string UniqueName(const Graph& graph, const Node& node) const;

  std::vector<StrategyEntry> Entries(const Graph& graph, const std::vector<Placement>& placements,
                                     int ranks) const;

 private:
  struct Pinned {
    std::string name;
    std::string output;
    Strategy strategy;
  };

  std::string Choose(const std::string& name, const std::string& output) const;

  std::unordered_map<std::string, int> matches_;
  std::vector<Pinned> pins_;
};

}  // namespace partita
