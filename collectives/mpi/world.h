// Ranks as MPI processes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "collectives/communicator.h"

namespace partita {

struct MpiOptions {
  // Whether the ranks of a host use rings in shared memory, if /dev/shm has room for them.
  // Otherwise MPI carries everything.
  bool shared_memory = true;
  int64_t ring_bytes = 0;  // 0 to suit the number of ranks.
  // MPI 3 counts in 32 bits, so a larger message goes in several chunks.
  int64_t chunk_bytes = int64_t{1} << 30;
  std::optional<int>
      parent;  // The ranks' communicator, as MPI_Comm_c2f gives it, if not the world.
};

// Initialises MPI for its lifetime, unless the program has already done so.
class MpiWorld {
 public:
  MpiWorld();
  MpiWorld(const MpiWorld&) = delete;
  MpiWorld& operator=(const MpiWorld&) = delete;
  ~MpiWorld();

  // A private duplicate of the parent, which must not outlive this object. Collective.
  std::unique_ptr<Communicator> Connect(const MpiOptions& options = {}) const;

  // Whether MPI is initialised and not finalised. The program may do either by itself.
  static bool Running();

  // Ends every rank of the job.
  [[noreturn]] static void Abort(int status);

 private:
  bool owns_mpi_ = false;
};

}  // namespace partita
