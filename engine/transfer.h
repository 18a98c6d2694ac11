// A plan's transfer as a collective on one rank's shards.
#pragma once

#include <vector>

#include "collectives/communicator.h"
#include "engine/step_kernel.h"
#include "proto/plan.pb.h"
#include "proto/shard.h"

namespace partita {

// For the transfer at `step`, and those before it that are merged with it.
StepKernel MakeTransfer(Communicator& comm, const pb::Plan& plan, const std::vector<Shard>& shards,
                        int step);

}  // namespace partita
