// A planned graph that a user's program can run again and again.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "launch/runtime/draft.h"
#include "planner/planner.h"

namespace partita {

// Lists of inputs have a tensor for each of the draft's. What is collective first makes sure that
// every process has the same graph and the same inputs, and otherwise throws on all.
class Program {
 public:
  // Collective. `options` are the user's; the draft supplies the ranks and the strategies.
  Program(Draft draft, PlanOptions options, std::span<const GlobalTensor> inputs);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const pb::Plan& plan() const { return plan_; }
  const Draft& draft() const { return draft_; }
  PlanOptions Options() const;

  // The inputs that are to be kept, and do not yet lie as the plan wants them.
  std::vector<size_t> Misplaced(std::span<const GlobalTensor> inputs) const;
  // Collective. The tensor in the shards that the plan wants, to be passed from now on.
  GlobalTensor Place(size_t input, const GlobalTensor& tensor) const;

  // Collective. An input that lies otherwise than planned is converted, for this run. One that an
  // output overwrites must be Unshared.
  std::vector<GlobalTensor> Run(std::span<const GlobalTensor> inputs);

  // Frees the constants, the arena and the spare outputs, which the next run then loads again.
  // Every process must do so.
  void Unload();

 private:
  struct Port {
    size_t input = 0;
    Layout layout;
  };

  uint64_t Agree(const char* stage, std::span<const GlobalTensor> inputs) const;

  Draft draft_;
  PlanOptions options_;
  uint64_t digest_ = 0;
  pb::Plan plan_;
  std::vector<Port> ports_;
  std::vector<std::optional<Layout>> kept_;           // For each input.
  std::vector<std::unique_ptr<Executor>> executors_;  // For each local rank.
};

}  // namespace partita
