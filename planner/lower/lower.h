// Turns a graph and the placement of each node into steps that ranks can run.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "planner/cost/machine.h"
#include "planner/placement.h"
#include "proto/plan.pb.h"

namespace partita {

// A value is converted once for each layout that its consumers want, just before the first needs
// it. Constants, and inputs whose layout is open, are loaded in each layout instead. What a
// kernel would only copy into its output, as Concat does, is sent straight there.
// With `overlaps`, transfers between hosts go on in the background where there is other work. That
// takes more memory, and the search leaves it out.
pb::Plan Lower(const Graph& graph, const std::vector<Placement>& placements, int ranks,
               const Machine& machine, bool overlaps = false);

// For each value that ends up as indices, the fewest rows that they choose among; else 0.
std::vector<int64_t> IndexLimits(const Graph& graph);

}  // namespace partita
