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
pb::Plan Lower(const Graph& graph, const std::vector<Placement>& placements, int ranks,
               const Machine& machine);

}  // namespace partita
