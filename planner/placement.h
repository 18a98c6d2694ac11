// A decided cut of a node, with the layouts that follow from it.
#pragma once

#include <vector>

#include "graph/factor_classes.h"
#include "graph/graph.h"

namespace partita {

struct Placement {
  Sharding sharding;
  std::vector<Layout> inputs;     // What the kernel needs.
  std::vector<Layout> fetched;    // The same, or with wider halos that other nodes share.
  std::vector<Layout> computed;   // What it gives, perhaps partial.
  std::vector<Layout> delivered;  // The same, unless the node has an out_strategy.
};

// Cuts whose blocks are open get those of their class if there are enough to go round, so that
// 12 heads go over 8 ranks as whole heads, and a later Reshape moves nothing.
Placement Place(const Graph& graph, const FactorClasses& classes, size_t node, Sharding sharding);

// For each node, the one whose cut decides its own: that of its Lead, or else itself.
std::vector<size_t> LeadersOf(const Graph& graph);
// The cut of a node with a Lead, given its leader's.
Sharding Following(const Node& node, const Sharding& leaders);
// The cut of `rule` under which an operand keeps as much of `layout` as the rule allows.
Sharding Continuing(const ShardingRule& rule, const FactorMap& operand, const Shape& shape,
                    const Layout& layout);
// For an Update that is to be spread, the same cut with the repeats' axes given to the factor that
// they divide best.
Sharding Unrepeated(const Node& node, Sharding sharding, int ranks);

// Every node as it is pinned or led, an update as its weight lies, and any other with its batch
// factor cut over all ranks. The batch is traced from dimension 0 of the graph's inputs; a node
// that it does not reach is uncut.
std::vector<Placement> PlaceByBatch(const Graph& graph, int ranks);

}  // namespace partita
