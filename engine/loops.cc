#include "engine/loops.h"

#include <bit>
#include <cstring>

#include "collectives/control.h"
#include "proto/codec.h"

namespace partita {

Loops::Loops(const pb::Plan& plan, const std::vector<Shard>& shards, Communicator& comm)
    : plan_(plan), comm_(comm) {
  std::vector<size_t> open;
  for (int s = 0; s < plan.steps_size(); ++s) {
    const pb::Step& step = plan.steps(s);
    if (!IsMarker(step)) continue;
    if (step.kind() == pb::Step::start) {
      open.push_back(loops_.size());
      loops_.push_back(
          {.start = s, .turns = IntAttribute(AttributesOf(plan.ops(step.index())), "turns")});
    }
    loop_at_.resize(s + 1, open.back());
    if (step.kind() != pb::Step::end) continue;
    Loop& loop = loops_[open.back()];
    open.pop_back();
    loop.end = s;
    for (int i = 0; i < step.inputs_size(); i += 2) {
      const int state = step.inputs(i);
      const int next = step.inputs(i + 1);
      const int slot = slots_[next] = slots_[state] = static_cast<int>(homes_.size());
      homes_.push_back(state);
      if (plan.tensors(next).storage() == pb::Tensor::carried) continue;
      slots_[next] = slot + 1;
      homes_.push_back(next);
      loop.traded.push_back({slot, shards[state].bytes()});
    }
  }
  memory_.resize(homes_.size());
}

std::optional<int> Loops::SlotOf(int tensor) const {
  const auto slot = slots_.find(tensor);
  return slot == slots_.end() ? std::nullopt : std::optional(slot->second);
}

void Loops::Begin(const std::function<std::byte*(int)>& home) {
  for (size_t slot = 0; slot < homes_.size(); ++slot) memory_[slot] = home(homes_[slot]);
}

void Loops::Trade(const Loop& loop) {
  for (const Traded& traded : loop.traded)
    std::swap(memory_[traded.state], memory_[traded.state + 1]);
}

int Loops::Leave(const Loop& loop) {
  if (loop.turn % 2 == 0) return loop.end + 1;
  for (const auto& [state, bytes] : loop.traded) {
    if (bytes > 0) std::memcpy(memory_[state + 1], memory_[state], bytes);
  }
  Trade(loop);
  return loop.end + 1;
}

int Loops::Pass(int step, bool truth, bool failed) {
  constexpr int64_t kTurnsBetweenChecks = 64;
  constexpr uint64_t kFailed = 2;
  Loop& loop = loops_[loop_at_[step]];
  if (step == loop.start) {
    loop.turn = 0;
    return loop.turns == 0 ? Leave(loop) : step + 1;
  }
  if (step == loop.end) {
    Trade(loop);
    if (++loop.turn == loop.turns) return Leave(loop);
    const bool checks = loop.turn % kTurnsBetweenChecks == 0 ||
                        std::has_single_bit(static_cast<uint64_t>(loop.turn));
    if (loop.turns < 0 || !checks) return loop.start + 1;
  }
  // Ranks that repeat a calculation on different CPUs may differ in its last bit. They stop
  // together.
  const auto [least, greatest] = Extremes(comm_, comm_.everyone(), comm_.rank(),
                                          failed ? kFailed : static_cast<uint64_t>(truth));
  if (greatest == kFailed) return plan_.steps_size();
  if (step == loop.end) return loop.start + 1;
  return least == 0 ? Leave(loop) : step + 1;
}

}  // namespace partita
