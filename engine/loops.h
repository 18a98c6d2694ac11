// Steers one rank through a plan's loops, and knows where their states lie in the current turn.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "collectives/communicator.h"
#include "proto/plan.pb.h"
#include "proto/shard.h"

namespace partita {

class Loops {
 public:
  Loops(const pb::Plan& plan, const std::vector<Shard>& shards, Communicator& comm);

  // A state and its next value trade their memory after each turn, so they are reached through
  // slots.
  std::optional<int> SlotOf(int tensor) const;
  std::byte* MemoryAt(int slot) const { return memory_[slot]; }

  // Before a run. `home` gives a tensor's own memory, in which a state also is after its loop.
  void Begin(const std::function<std::byte*(int tensor)>& home);

  // Collective. Passes the marker at `step`, where a test has found `truth`, and returns the next
  // step. Once any rank has `failed`, all go to the plan's end together: at the next test, or
  // within 64 turns. Else a kernel's zeros could keep them in the loop for ever, or part their
  // ways.
  int Pass(int step, bool truth, bool failed);

 private:
  struct Traded {
    int state = 0;  // Its slot. That of its next value follows.
    int64_t bytes = 0;
  };

  struct Loop {
    int start = 0;
    int end = 0;
    int64_t turns = 0;  // Negative for no limit.
    int64_t turn = 0;
    std::vector<Traded> traded;
  };

  void Trade(const Loop& loop);
  int Leave(const Loop& loop);

  const pb::Plan& plan_;
  Communicator& comm_;
  std::vector<Loop> loops_;
  std::vector<size_t> loop_at_;  // For each step that is a marker.
  std::map<int, int> slots_;
  std::vector<int> homes_;  // For each slot, the tensor whose memory it starts with.
  std::vector<std::byte*> memory_;
};

}  // namespace partita
