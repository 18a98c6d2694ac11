// Batches one node by its sharding rule, so that no operator needs a rule of its own for vmap.
//
// A batch is one more parallel loop. So the operands are given a dimension for it in a few likely
// ways, and a way is taken if the operator's rule then is the old one plus that loop. Failing that,
// the batch is merged into a parallel loop that the operator has already, as a convolution's
// images.
#pragma once

#include <optional>

#include "graph/control/batch.h"

namespace partita {

// Appends to `graph` what computes the one node of `alone` for all samples. The results are
// batched. Returns nothing if no way suits.
std::optional<Terms> BatchedByRule(Graph& graph, const Graph& alone, const Samples& inputs,
                                   int64_t size);

}  // namespace partita
