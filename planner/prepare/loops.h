// Spells out loops and branches, so that the later passes and the search see one flat graph.
#pragma once

#include "planner/prepare/passes.h"

namespace partita {

// The pass. The nodes of each body go through SpellOut, and are named after their loop.
void FlattenLoops(Preparation& work);

}  // namespace partita
