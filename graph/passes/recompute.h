// Which stretches of a forward pass are computed again, instead of being kept for their gradients.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace partita {

// For each node, the number of its stretch, or 0 if its results are kept. The user marks the
// stretches, unless `all` asks for them everywhere. That is gradient checkpointing: about sqrt(n)
// stretches of n layers need the least memory, and they end where few bytes are alive.
std::vector<int> StretchesOf(const Graph& graph, const std::vector<const Node*>& forward, bool all);

}  // namespace partita
