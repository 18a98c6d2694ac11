// A plan's transfer as a collective on one rank's shards.
#pragma once

#include "collectives/communicator.h"
#include "engine/kernels/kernel.h"
#include "engine/shard.h"
#include "proto/plan.pb.h"

namespace partita {

// Called like a kernel: with the input, the output and, for a reduction, the scratch memory.
Kernel MakeTransfer(Communicator& comm, const pb::Transfer& transfer, const Shard& from,
                    const Shard& to, int64_t scratch_bytes);

}  // namespace partita
