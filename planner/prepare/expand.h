// Puts the user's strategies on a graph, and leaves only nodes that the engine can run.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "planner/strategy/record.h"

namespace partita {

// Pins each node that an entry matches, and replaces each composition by its parts, which inherit
// its pin. Where a pin cuts what a kernel needs whole, the operator is expanded if it can be;
// otherwise its inputs arrive as pinned and are gathered, with a warning. One without a pin is
// expanded too if only its parts can use all the ranks. A request for gradients is replaced by
// their nodes; see Differentiate for `recompute_all`. Throws StrategyError.
StrategyRecord ApplyStrategies(Graph& graph, std::span<const StrategyEntry> entries, int ranks,
                               bool recompute_all, std::vector<std::string>& warnings);

}  // namespace partita
