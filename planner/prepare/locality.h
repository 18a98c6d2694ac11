// Looks at a sample of the indices of each large lookup, to price how many rows would cross between
// ranks. On a mesh that is numbered by place few do, and for the words of a text nearly all.
#pragma once

#include "planner/prepare/passes.h"

namespace partita {

// The pass. It sets Node::picks where the indices are a view of a constant, or of an input that
// PlanOptions::peek can read.
void SampleIndices(Preparation& work);

}  // namespace partita
