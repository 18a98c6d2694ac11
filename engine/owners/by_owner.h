// Kernels that communicate: a Gather that fetches each row from the rank that has it, and a SumAt
// that sends each sum there. Only the distinct rows that cross between ranks are moved.
#pragma once

#include "collectives/communicator.h"
#include "engine/step_kernel.h"

namespace partita {

// For a kernel step whose operator has an `exchange`. Its operands are dense.
StepKernel MakeKernelByOwner(Communicator& comm, const pb::Plan& plan,
                             const std::vector<Shard>& shards, const pb::Step& step);

}  // namespace partita
