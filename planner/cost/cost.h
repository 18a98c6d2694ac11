// Predicted times. Each is that of the rank with the largest shards, in closed form.
#pragma once

#include "graph/graph.h"
#include "planner/cost/machine.h"
#include "planner/placement.h"
#include "planner/redistribution.h"

namespace partita {

double KernelSeconds(const Machine& machine, const Graph& graph, const Node& node,
                     const Placement& placement);

double HopSeconds(const Machine& machine, const TensorType& type, const Hop& hop);

}  // namespace partita
