// The gradients of the operators in index.cc: that of a gather is a scatter, and the other way
// round.
#pragma once

#include "graph/define/term.h"

namespace partita {

Gradients GatherGradient(const Backward& call);
Gradients SumAtGradient(const Backward& call);
Gradients GatherElementsGradient(const Backward& call);
Gradients GatherNdGradient(const Backward& call);
Gradients ScatterElementsGradient(const Backward& call);
Gradients ScatterNdGradient(const Backward& call);

}  // namespace partita
