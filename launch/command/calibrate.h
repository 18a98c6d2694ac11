// Measures the machine for the cost model.
#pragma once

#include "launch/runtime/runtime.h"
#include "planner/cost/machine.h"

namespace partita {

// Collective, and takes a few seconds. All ranks work at once, as they do in a run, so the rates
// include their contention for memory and for the network. The result is complete on rank 0.
Machine Calibrate(const Runtime& runtime);

}  // namespace partita
