// Replaces each composition by its parts, which inherit its pin.
//
// An operator with a kernel is expanded too where only its parts can be cut as wanted: a Softmax
// that is pinned along its axis, or one with too few rows to keep all ranks busy. If it has no such
// parts, its inputs arrive as pinned and are gathered, with a warning.
#pragma once

#include "planner/prepare/passes.h"

namespace partita {

// The pass. Requests for gradients stay where they are, and the tape is written for them.
void ExpandCompositions(Preparation& work);

// Appends a node of a gradient to the graph, or else its parts. No entry pins those, since they are
// cut as their forward operator is.
Taped AppendGradientNode(Preparation& work, Node node);

}  // namespace partita
