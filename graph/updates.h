// The nodes that compute new values for a graph's inputs, as an optimizer's do.
#pragma once

#include "graph/graph.h"

namespace partita {

// Ties the pointwise nodes that update one weight and its state to the first of them, which gets an
// Update. Then moves each node that comes after the gradients up to just behind those that it
// needs, so that a gradient is used while it is cached, and is freed before the next is made.
void ArrangeUpdates(Graph& graph, bool spread);

}  // namespace partita
