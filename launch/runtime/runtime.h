// One rank's side of a job: it ties the planner, on rank 0, to the engine, on every rank.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "collectives/communicator.h"
#include "collectives/mpi/world.h"
#include "engine/runner.h"
#include "launch/host/cluster.h"
#include "launch/logs/rank_log.h"
#include "launch/settings.h"
#include "proto/plan.pb.h"

namespace partita {

// Collective. Binds this process to its cores, and connects it as PARTITA_SHARED_MEMORY says.
std::unique_ptr<Communicator> JoinRanks(const MpiWorld& world, const RuntimeSettings& settings,
                                        std::optional<int> parent = {});

class FileClient;
class FileServer;

// Every method is collective, and throws the same error on every rank. Only a TransportError
// leaves the ranks out of step.
class Runtime {
 public:
  Runtime(Communicator& comm, const RuntimeSettings& settings);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  Communicator& comm() const { return comm_; }
  const Cluster& cluster() const { return cluster_; }

  // Calls `make_plan` on rank 0, and returns its plan on every rank, serialised.
  std::string SharePlan(const std::function<pb::Plan()>& make_plan) const;

  // Throws InputError, naming the host, if a rank has other files at `paths` than rank 0 has. It
  // compares sizes and 64 samples of each file, since no rank is to read all of one.
  void CheckSameFiles(const std::vector<std::string>& paths) const;

  // Each rank reads its shards of the plan's constants, and loads the custom operators' code.
  std::unique_ptr<Runner> Load(const PlanPointer& plan,
                               std::shared_ptr<const Callbacks> callbacks = nullptr,
                               std::shared_ptr<SharedArena> arena = nullptr) const;

  double load_progress() const { return options_.weights->progress(); }  // Not collective.

  // Runs `action` as Together does, while rank 0 serves files even to the ranks of its own host.
  void WhileServing(const std::function<void()>& action) const;
  // Of files that this rank's host lacks, from rank 0 and not from the cache. Not collective.
  int64_t bytes_fetched() const;

  // If any rank's log has lost a line, rank 0 prints a warning, once for the job.
  void WarnOfLostLogs() const;

  // These write to this rank's log alone.
  void Log(const std::string& message) const;
  void LogError(const std::string& message) const;

 private:
  Communicator& comm_;
  ExecutorOptions options_;
  Cluster cluster_;
  RankLog log_;
  mutable std::unique_ptr<FileServer> server_;  // On rank 0, if there are other hosts.
  std::unique_ptr<FileClient> client_;          // On those.
  mutable bool warned_of_logs_ = false;
};

}  // namespace partita
