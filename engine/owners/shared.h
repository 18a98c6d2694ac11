// Kernels that communicate along a shared factor: a sort, and the place of an extreme.
#pragma once

#include "collectives/communicator.h"
#include "engine/step_kernel.h"

namespace partita {

// For a kernel step whose operator has an `exchange`, and does not work by owner.
StepKernel MakeSharedKernel(Communicator& comm, const pb::Plan& plan,
                            const std::vector<Shard>& shards, const pb::Step& step);

}  // namespace partita
