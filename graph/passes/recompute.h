// Which stretches of a forward pass are computed again, instead of being kept for their gradients.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace partita {

// For each node, the number of its stretch, or 0 to keep its results. These are the user's, unless
// `all` asks for stretches everywhere: about the square root of as many as there could be, which
// keeps least, with their ends where few bytes are alive.
std::vector<int> StretchesOf(const Graph& graph, const std::vector<const Node*>& forward, bool all);

}  // namespace partita
