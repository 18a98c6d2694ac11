// The nodes that compute new values for a graph's inputs, as an optimizer's do.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace partita {

// For each node, whether it may fail on its data, as a Gather does on a bad index. A gradient's
// node does not count, since its leader has already checked the same indices.
std::vector<bool> FallibleNodes(const Graph& graph);

// Ties the pointwise nodes that update one weight and its state to the first of them, which gets an
// Update. Then moves each node that comes after the gradients up to just behind those that it
// needs, so that a gradient is used while it is cached, and is freed before the next is made.
void ArrangeUpdates(Graph& graph, bool spread);

}  // namespace partita
