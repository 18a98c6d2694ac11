// The ranks that live inside a user's program: one of an MPI job's, or all, as threads.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "collectives/agreement.h"
#include "collectives/threads.h"
#include "launch/runtime/runtime.h"
#include "launch/runtime/timeline.h"

namespace partita {

inline constexpr int kMaxThreadRanks = 4096;

class LocalRanks {
 public:
  // Asked a few times a second during a run, on the caller's thread, whether to give up.
  using Interrupt = std::function<bool()>;

  LocalRanks(int threads, RuntimeSettings settings, Interrupt interrupt = nullptr);
  // This process as one rank of a job. Collective.
  LocalRanks(std::unique_ptr<Communicator> comm, const RuntimeSettings& settings,
             Interrupt interrupt = nullptr);

  int size() const { return runtimes_[0]->comm().size(); }
  const Cluster& cluster() const { return runtimes_[0]->cluster(); }
  bool spans_processes() const { return comm_ != nullptr; }
  // This process has the ranks from first() on, each in a slot from 0 to count() - 1.
  int first() const { return runtimes_[0]->comm().rank(); }
  size_t count() const { return runtimes_.size(); }

  // Those of the first local rank.
  double load_progress() const { return runtimes_[0]->load_progress(); }
  int64_t bytes_received() const { return runtimes_[0]->comm().bytes_received(); }

  // Runs `action` for all local ranks at once. Threads that call this take turns.
  void Each(const std::function<void(const Runtime&, size_t slot)>& action);

  // Runs `action` on this thread, while no rank works.
  void Alone(const std::function<void()>& action);
  // No run starts while the result is held. Inside a custom operator it throws.
  std::unique_lock<std::mutex> TakeTurn();

  // Every collective call starts with this one. It throws unless every process says that it `does`
  // the same, as in "reads a tensor", and gives the same `digest`. `details` is asked only to
  // explain a difference.
  void Agree(const std::string& does, uint64_t digest = 0,
             const std::function<std::vector<Claim>()>& details = nullptr);

  // Collective. Every process gets the `bytes` of the process `root`.
  std::string Share(std::string bytes, int root);

  // Collective. Whether any process has set each flag. `does` and `digest` are as for Agree.
  std::vector<bool> Any(std::vector<bool> flags, const std::string& does, uint64_t digest);

  // A timeline for each local rank. Runs are added to them for as long as their owner keeps them.
  using Timelines = std::vector<std::unique_ptr<Timeline>>;
  std::shared_ptr<Timelines> StartTimelines();            // Collective.
  std::vector<Timeline*> TimelinesOf(size_t slot) const;  // Only within Each.
  // Adds to the timelines what each rank receives outside a plan.
  void CountReceived(const std::function<int64_t(int rank)>& bytes);

  // A number that no earlier call gave. Processes that are in step get the same.
  uint64_t NextSerial() { return ++serial_; }

  // Whether a peer was late or a run was interrupted.
  bool broken() const { return broken_.has_value(); }

  // Waits until every process has come to its end. Those that are still at a collective get an
  // error. If a peer was late or a run was interrupted, it returns why the job can only be aborted.
  std::optional<std::string> Leave();

 private:
  std::unique_ptr<Communicator> comm_;
  std::optional<ThreadWorld> threads_;
  std::vector<std::unique_ptr<Runtime>> runtimes_;
  std::mutex turn_;
  std::vector<std::weak_ptr<Timelines>> timelines_;
  std::atomic<uint64_t> serial_ = 0;
  std::optional<std::string> broken_;  // Why an MPI job cannot go on.
};

// The claim that every process `does` the same.
Claim InStep(const std::string& does);

}  // namespace partita
