// Writes a plan's table to a file, as the fusion flag --dump_as_text asks.
#pragma once

#include <string>

#include "proto/plan.pb.h"

namespace partita {

// Writes graph_kernel_dump/NAME-N.txt, with the first N that is free. Throws InputError.
void DumpPlan(const std::string& name, const pb::Plan& plan);

}  // namespace partita
