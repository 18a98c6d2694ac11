// The ways of cutting an operator that the search considers.
//
// All cuts in all axis orders are too many: 27,545 for four factors on 1,024 ranks. So each of a
// few meshes of at most two axes is searched by itself, and a candidate gives each axis to a factor
// or to repeats, which makes about 25.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace partita {

// Each way of writing `ranks` as a product of two, or for a prime the one axis. If there are many,
// an even selection that includes the mesh whose inner axis is a host.
std::vector<Axes> MeshesOf(int ranks, int ranks_per_host);

// Those that cut outer factors come first, and win ties.
std::vector<Sharding> CandidatesOn(const Axes& mesh, const ShardingRule& rule);

// For each node without a pin, a few cuts that continue the layouts of the nearest pins and fixed
// inputs, which need not lie on any mesh.
std::vector<std::vector<Sharding>> CandidatesFromPins(const Graph& graph);

}  // namespace partita
