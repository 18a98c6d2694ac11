// Times each step of each run, for --trace and for the summary after --repeat.
#pragma once

#include <chrono>
#include <span>
#include <string>
#include <vector>

#include "engine/executor.h"
#include "proto/trace.pb.h"

namespace partita {

class Timeline {
 public:
  // Collective: the ranks' clocks count from a common barrier.
  Timeline(Communicator& comm, Executor& executor, int runs, bool traced);

  // As Executor::Run.
  std::vector<ShardedTensor> Run(std::span<const ShardedTensor> inputs);

  // Collective. The two reports below are then known on rank 0.
  void Gather();

  // The kinds of step that took longest, in the mean over ranks and over the runs after the first.
  std::string Summary() const;
  std::string TraceJson() const;

 private:
  Communicator& comm_;
  Executor& executor_;
  int runs_;
  int traced_runs_;  // How many runs are traced. They are the last ones.
  int finished_ = 0;
  std::chrono::steady_clock::time_point origin_;
  pb::RankTimes own_;
  std::vector<pb::RankTimes> ranks_;
};

}  // namespace partita
