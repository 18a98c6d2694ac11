// Ranks as threads of one process.
#pragma once

#include <functional>

#include "collectives/communicator.h"

namespace partita {

// Runs `rank_main` once for each rank, rank 0 on the calling thread, and waits for all. If one
// throws, those that wait for a peer are woken with a TransportError, and the first exception is
// rethrown here.
void RunOnThreads(int ranks, const std::function<void(Communicator&)>& rank_main);

}  // namespace partita
