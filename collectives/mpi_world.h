// Ranks as MPI processes.
#pragma once

#include <cstdint>
#include <memory>

#include "collectives/communicator.h"

namespace partita {

// MPI 3 counts in 32 bits, so a larger message goes in several chunks.
inline constexpr int64_t kDefaultChunkBytes = int64_t{1} << 30;

// Initialises MPI for its lifetime, unless the program has already done so.
class MpiWorld {
 public:
  MpiWorld();
  MpiWorld(const MpiWorld&) = delete;
  MpiWorld& operator=(const MpiWorld&) = delete;
  ~MpiWorld();

  // A private duplicate of MPI_COMM_WORLD, which must not outlive this object. Collective.
  std::unique_ptr<Communicator> Connect(int64_t chunk_bytes = kDefaultChunkBytes) const;

  // Whether MPI is initialised and not finalised. The program may do either by itself.
  static bool Running();

  // Ends every rank of the job.
  [[noreturn]] static void Abort(int status);

 private:
  bool owns_mpi_ = false;
};

}  // namespace partita
