// Keeps values in float32 between operators on 16-bit floats.
#pragma once

#include "graph/graph.h"

namespace partita {

// An operator on 16-bit floats computes in float32 and rounds its result, and the next one widens
// that again. This lets the next one read the float32 result, also through operators that only move
// elements. A Cast of the user's still rounds. Nodes that are no longer read are left for Simplify.
void SkipRoundTrips(Graph& graph);

}  // namespace partita
