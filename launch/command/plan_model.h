// `partita plan`.
#pragma once

#include "launch/command/options.h"

namespace partita {

// Plans for so many ranks without starting any. Where a shape depends on data, the stages before it
// are run in this process.
void PrintPlan(const Options& options, int ranks);

}  // namespace partita
