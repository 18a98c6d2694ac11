// Hides transfers between hosts behind work that does not depend on them.
#pragma once

#include "planner/cost/machine.h"
#include "proto/plan.pb.h"

namespace partita {

// A long transfer starts as soon as its input is there, and what needs its result waits while other
// steps run, until those have taken as long as it does. So a layer's gradient is summed across
// hosts during the backward pass of the layer before. One transfer is in the background at a time,
// and none leaves its loop. No output may overwrite an input yet.
void OverlapTransfers(pb::Plan& plan, const Machine& machine);

}  // namespace partita
