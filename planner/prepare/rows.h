// Lets the gathers and scatters of whole rows work by owner, however they are spelled.
#pragma once

#include "planner/prepare/passes.h"

namespace partita {

// The pass. A GatherND, a GatherElements, or a ScatterND or ScatterElements that adds, becomes a
// RowsAt if it is not pinned and has many indices, each of which stands for a whole row.
void PreferWholeRows(Preparation& work);

}  // namespace partita
