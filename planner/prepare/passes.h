// The passes that get a graph ready for the search. They run in the order of the list in passes.cc.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/passes/gradient.h"
#include "graph/passes/simplify.h"
#include "planner/options.h"
#include "planner/strategy/matcher.h"
#include "planner/strategy/record.h"

namespace partita {

// A node as the user gave it, with the parts that stand for it in the graph from `first_node` on.
struct TapeEntry {
  Taped taped;
  size_t first_node = 0;
};

// The graph on its way through the passes, and what one pass leaves for the next.
struct Preparation {
  Graph graph;
  const PlanOptions& options;
  Evaluator evaluator;
  bool recompute_all = false;  // See Differentiate.

  Matcher matcher{options.strategies};
  StrategyRecord record;
  bool taping = false;  // The graph asks for gradients.
  std::vector<TapeEntry> tape;
  std::vector<std::string> warnings = options.warnings;
};

// The first passes, which a loop's body goes through too. They pin the nodes, and replace
// compositions, requests for gradients and loops by the nodes that compute them.
void SpellOut(Preparation& work);

// Runs all passes. Only nodes that the engine can run are then left. Throws StrategyError.
void Prepare(Preparation& work);

}  // namespace partita
