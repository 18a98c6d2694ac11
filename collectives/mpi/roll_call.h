// Finds the rank that holds up a job. A late peer is often only waiting for a third rank. So before
// a rank gives up, it "calls the roll": it asks all ranks whom they wait for. Those that are
// waiting answer, and the culprit is one that does not.
#pragma once

#include <mpi.h>

#include <chrono>
#include <climits>
#include <deque>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace partita {

class RollCall {
 public:
  using Clock = std::chrono::steady_clock;
  using Awaited = std::function<std::vector<int>()>;

  // `awaited` tells whom this rank is waiting for.
  RollCall(MPI_Comm comm, Awaited awaited) : comm_(comm), awaited_(std::move(awaited)) {}

  // To be called now and then during a wait.
  void Answer();

  // For a rank that is serving another. The others then count their time-outs from now.
  void AskForPatience(std::chrono::duration<double> timeout);
  Clock::time_point patient_since() const { return patient_since_; }
  // Whether another rank has just called the roll, and is about to report for all.
  bool Yields() const;

  // Takes up to a second. Returns the ranks that this one waits for, directly or through others,
  // and that do not answer; or nothing if a lower rank is calling too.
  std::optional<std::vector<int>> Call();

 private:
  void Send(int peer, int tag, std::vector<int> ranks);
  void SendToAll(int tag);
  std::optional<std::pair<int, std::vector<int>>> Receive(int tag);

  MPI_Comm comm_;
  Awaited awaited_;
  std::deque<std::vector<int>> sent_;  // Nobody waits for these to arrive.
  std::optional<Clock::time_point> asked_at_;
  Clock::time_point patient_since_;
  int lowest_caller_ = INT_MAX;
};

}  // namespace partita
