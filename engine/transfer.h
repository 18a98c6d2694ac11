// A plan's transfer as a collective on one rank's shards.
#pragma once

#include <vector>

#include "collectives/communicator.h"
#include "engine/step_kernel.h"
#include "proto/plan.pb.h"
#include "proto/shard.h"

namespace partita {

// For the transfer at `step`, and those before it that are merged with it. One that is to go on in
// the background leaves its flight in `background`.
StepKernel MakeTransfer(Communicator& comm, const pb::Plan& plan, const std::vector<Shard>& shards,
                        int step, std::unique_ptr<Flight>& background);

}  // namespace partita
