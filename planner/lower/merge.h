// Lets small transfers between hosts travel together, such as a network's gradients.
#pragma once

#include "planner/cost/machine.h"
#include "proto/plan.pb.h"

namespace partita {

// A small gather or reduction that crosses hosts waits for later ones of its kind and group, and so
// do the steps that need it. They become consecutive steps with a `merge` number of their own. All
// that waits for one such transfer takes at most the machine's `merged_bytes`.
// No output may overwrite an input yet.
void MergeTransfers(pb::Plan& plan, const Machine& machine);

}  // namespace partita
