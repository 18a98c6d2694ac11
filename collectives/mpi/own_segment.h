// Open MPI's own shared memory, which has a file in /dev/shm for each rank.
#pragma once

namespace partita {

// Collective over all of the job's ranks. Once every rank of a host has mapped the others' files,
// each removes its own. A job that is killed along with its mpirun then leaves none behind.
void UnlinkMpiSegment();

}  // namespace partita
