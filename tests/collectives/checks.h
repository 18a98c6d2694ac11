// What every transport must do. Each check is collective, and reports through GoogleTest.
#pragma once

#include "collectives/communicator.h"

namespace partita {

// Every collective, in all ranks and in subgroups, with empty, odd and strided parts.
void CheckCollectives(Communicator& comm);

// An all-reduce of `count` bytes, and an all-gather of as many from each rank.
void CheckLargeCounts(Communicator& comm, int64_t count);

}  // namespace partita
