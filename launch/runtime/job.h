// A process of a user's program that mpirun or srun started, from its first collective to its end.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "collectives/mpi/world.h"
#include "launch/mpirun/mpirun.h"
#include "launch/runtime/global_tensor.h"

namespace partita {

class Job {
 public:
  // Collective.
  Job(const LauncherRank& launcher, const RuntimeSettings& settings,
      LocalRanks::Interrupt interrupt);

  const SharedRanks& ranks() const { return ranks_; }
  // False in a child that the program has forked, which must leave MPI alone.
  bool is_rank() const;

  // For a process that is about to die of `cause`. If all others do so within seconds, rank 0 calls
  // `report`, and the result is true. Otherwise this process is on its own, and must abort the job.
  bool DieTogether(const std::string& cause, const std::function<void()>& report);

  // Waits for the other processes to come to their end, or aborts the job if they cannot.
  void Leave();

 private:
  MpiWorld world_;
  SharedRanks ranks_;
  // A communicator of its own, so that these messages cannot be taken for a run's.
  std::unique_ptr<Communicator> dying_;
  pid_t process_;
};

}  // namespace partita
