// The gradients of loops and branches. Each is another loop or branch, whose body computes the
// original one again and then asks for that one's gradient.
#pragma once

#include "graph/graph.h"

namespace partita {

Gradients IfGradient(const Backward& call);

// A Scan the other way round, over the history of the states.
Gradients ScanGradient(const Backward& call);

// A While keeps no history, so its gradient is a node that cannot run: WhileBackwards. But that
// node's gradient by its seeds can, since it carries tangents forwards. That is all that a jvp
// needs.
Gradients WhileGradient(const Backward& call);
Gradients WhileBackwardsGradient(const Backward& call);

bool CanRun(const Node& node);       // False for a WhileBackwards.
void CheckCanRun(const Node& node);  // Throws InputError for one.

}  // namespace partita
