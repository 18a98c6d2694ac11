// A planned graph that a user's program can run again and again.
#pragma once

#include <map>
#include <memory>
#include <mutex>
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
  // One `on_trial` may never run, and leaves no trace in its family.
  Program(Draft draft, PlanOptions options, std::span<const GlobalTensor> inputs,
          bool on_trial = false);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  PlanPointer plan() const { return plan_.Open(); }
  const Draft& draft() const { return draft_; }
  PlanOptions Options() const;
  // Whether a later plan of its family has cut the weights finer, so that this one would keep a
  // second copy. The graph is then to be planned again.
  bool IsOutdated();

  // A function that meets hundreds of shapes would keep as many graphs. So this drops the graph of
  // a plan that follows a precedent and that takes its inputs in any layout. Such a program still
  // runs, but it can neither be explained nor planned again.
  void ForgetGraph();
  bool has_graph() const { return has_graph_; }

  // The inputs that have one layout in the plan, kept or given, and lie otherwise.
  std::vector<size_t> Misplaced(std::span<const GlobalTensor> inputs) const;
  // The inputs that the plan takes in the layout that they had.
  std::vector<size_t> GivenInputs() const;
  // For each input, whether a pinned operator is the first to read it.
  std::vector<bool> PinnedInputs() const;
  // For each output, whether a pinned operator makes it.
  std::vector<bool> PinnedOutputs() const;
  // Collective. The tensor in the shards that the plan wants, to be passed from now on.
  GlobalTensor Place(size_t input, const GlobalTensor& tensor) const;

  // Collective. Reads the constants now, and not in the first run.
  void Load();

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
    std::string packing;
  };

  uint64_t Agree(const char* stage, std::span<const GlobalTensor> inputs) const;

  void LoadOn(const Runtime& runtime, size_t slot, const PlanPointer& plan);
  std::vector<ShardedTensor> RunOn(size_t slot, std::span<const ShardedTensor> operands);

  Draft draft_;
  PlanOptions options_;
  uint64_t digest_ = 0;
  int64_t moves_ = 0;  // Of its family's weights, that it is known to be good for.
  SharedPlan plan_;
  bool has_graph_ = true;
  std::map<std::string, std::string> stamps_;  // Of the constants' files, which a load reads again.
  // The indices that the planner has looked at, so that it comes to the same plan to explain it.
  std::map<std::string, std::map<Shape, std::string>> peeked_;
  std::vector<Port> ports_;
  std::vector<std::optional<Layout>> homes_;  // For each input, its one layout.
  std::shared_ptr<const StepLabels> labels_;  // Made for the first profile.
  std::once_flag labelled_;
  std::vector<std::unique_ptr<Runner>> executors_;  // For each local rank.
};

}  // namespace partita
