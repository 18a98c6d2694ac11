// Times each step of each run: for --trace, for the summary after --repeat, and for a profile.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/runner.h"
#include "proto/trace.pb.h"

namespace partita {

// What a report says of a step. It outlives the step's plan.
struct StepLabel {
  pb::Step::Kind category = pb::Step::view;
  std::string kind;  // "MatMul+Add+Relu" or "all_reduce". Empty if the step has nothing to run.
  std::string description;
  std::string source;
  // In a pipeline: the ranks that have this step, and where it belongs.
  Team team;
  int stage = -1;
  int micro_batch = 0;
};
using StepLabels = std::vector<StepLabel>;

std::shared_ptr<const StepLabels> LabelsOf(const pb::Plan& plan);

struct TimedRun {
  std::vector<ShardedTensor> outputs;
  // The start, and each step's end. A step inside a loop counts once, with the time of all its
  // turns.
  std::vector<std::chrono::steady_clock::time_point> marks;
  int64_t bytes_received = 0;
};

// As Runner::Run.
TimedRun RunTimed(Runner& executor, std::span<const ShardedTensor> inputs);

// One rank's record. All ranks add the same runs to theirs.
class Timeline {
 public:
  using Labels = std::shared_ptr<const StepLabels>;

  // Collective: the ranks' clocks count from a common barrier.
  explicit Timeline(Communicator& comm);

  // A trace holds so many runs of this plan, and at least one. It leaves out any later ones.
  int64_t RoomFor(const StepLabels& labels) const;

  void Sum(const Labels& labels, const TimedRun& run);
  // `number` is what the trace calls the run; by default it counts them.
  void Trace(const Labels& labels, const TimedRun& run, int number = 0);
  void AddReceived(int64_t bytes) { own_.set_bytes_received(own_.bytes_received() + bytes); }

  // Collective. The reports below are then known on rank 0.
  void Gather();

  // A row for each kind of step that took longest: its mean time over ranks, divided by `runs`.
  std::string Summary(int runs) const;
  std::string TraceJson() const;
  int64_t BytesReceived() const;  // By all ranks.

 private:
  Communicator& comm_;
  std::chrono::steady_clock::time_point origin_;
  std::vector<Labels> summed_;                  // The plans, in the order of their totals.
  std::map<Labels, int> first_total_;           // For each of those.
  std::vector<std::pair<Labels, int>> traced_;  // Each run's plan and number.
  pb::RankTimes own_;
  std::vector<pb::RankTimes> ranks_;
};

}  // namespace partita
