// vmap: from a graph for one sample, the nodes that compute a batch of samples at once.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace partita {

// A value of one sample or, if it is `batched`, those of all samples along a first dimension.
struct Sample {
  Term term;
  bool batched = false;

  Term ForAll(int64_t size) const;  // Batched, by broadcasting if need be.
};
using Samples = std::vector<Sample>;

struct Batch {
  int64_t size = 0;
  bool own_draws = true;  // Each sample draws random numbers of its own.
};

// Appends the nodes to `graph`, and returns the body's outputs. What no batched input affects is
// computed once. Throws InputError.
Samples AddBatched(Graph& graph, const Graph& body, const Samples& inputs, const Batch& batch);

}  // namespace partita
