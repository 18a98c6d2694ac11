// Lets operators read narrow values where those lie, and not copies that are widened in every run.
#pragma once

#include "graph/graph.h"

namespace partita {

// A product whose weights are widened from 16-bit floats reads those instead. One whose operands
// are dequantised from bytes, (Cast(q) - Cast(zero)) * scale, becomes an integer product. It keeps
// its name, its factors and its pin. The nodes that are no longer read are left for Simplify.
void NarrowProducts(Graph& graph);

}  // namespace partita
