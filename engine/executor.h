// Runs one rank's share of a plan.
#pragma once

#include <climits>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "collectives/communicator.h"
#include "engine/kernels/kernel.h"
#include "engine/loops.h"
#include "engine/runner.h"
#include "engine/step_kernel.h"
#include "engine/step_log.h"
#include "engine/store/sharded_tensor.h"
#include "engine/store/weight_store.h"
#include "proto/plan.pb.h"
#include "proto/shard.h"
#include "proto/shared_plan.h"

namespace partita {

// For a plan that is a part of a pipeline: the micro-batches that it runs on.
struct MicroBatches {
  int64_t rows_of_batch = 0;
  std::vector<Span> rows;  // Of each. They are equally many.
  int first_rank = 0;      // Of the stage, for logs.
};

class Executor final : public Runner {
 public:
  Executor(PlanPointer plan, Communicator& comm, const ExecutorOptions& options = {},
           const MicroBatches& batches = {});
  Executor(pb::Plan plan, Communicator& comm, const ExecutorOptions& options = {})
      : Executor(std::make_shared<const pb::Plan>(std::move(plan)), comm, options) {}

  using Runner::Run;
  std::vector<ShardedTensor> Run(std::span<const ShardedTensor> inputs,
                                 const StepObserver& after_step) override;
  // Run for one of its micro-batches, with the caller's memory for each output. If a kernel has
  // failed on any rank that this one has heard from, the results are zeros.
  void RunInto(std::span<const ShardedTensor> inputs, std::span<const Buffer> results,
               size_t micro_batch, const StepObserver& after_step);

  // Run, a step at a time, for a caller that looks at what the steps give. The results of a
  // fusion are there after its last step. RunStep returns the step that comes next.
  void Begin(std::span<const ShardedTensor> inputs);
  int RunStep(int step);
  bool Works(int step) const {
    return routines_[step].kernel != nullptr || routines_[step].role == kMarker;
  }
  ShardedTensor CopyOf(int tensor) const;
  std::vector<ShardedTensor> End();

  int steps() const override { return plan_.steps_size(); }
  int64_t memory_bytes() const override { return memory_bytes_; }
  int64_t bytes_received() const override { return bytes_received_; }

 private:
  enum Role : uint8_t { kLocal, kTransfer, kCommunicates, kMarker };

  // What a run needs of a step and of its operands, without the plan: streaming the weights empties
  // the caches, so each pointer that a step follows is a wait for memory.
  struct Routine {
    Kernel kernel;  // A view and a slice have none, and a fusion has one at its last step.
    int first_place = 0;
    int places = 0;
    Role role = kLocal;
  };
  struct Place {
    int buffer =
        0;  // The tensor that has the memory, kInArena, or kInSlot less a slot of the loops.
    int64_t offset = 0;
  };
  static constexpr int kInArena = -1;
  static constexpr int kInSlot = -2;

  void AddRoutine(StepKernel made, const pb::Step& step);
  StepKernel Prepare(int step, const ExecutorOptions& options, const BatchPlace& place);
  // Returns whether it has come to the end.
  bool RunSteps(const StepObserver& after_step);
  View ViewOf(int tensor) const;
  std::byte* HomeOf(int base) const;
  std::byte* MemoryOf(int base) const;
  void SetArguments(int step);
  void LogValues(int step) const;
  void RunKernel(int step, const KernelContext& context = {});
  bool AllCanOverwrite();
  void Communicate(int step);
  void FinishBackground();
  int PassMarker(int step);
  [[noreturn]] void Rethrow(const TransportError& error, int step) const;

  const pb::Plan& plan_;
  Communicator& comm_;
  std::vector<Shard> shards_;
  StepLog log_;
  Loops loops_;
  std::shared_ptr<SharedArena> arena_;
  std::vector<Buffer> buffers_;    // For each tensor but the aliases and the intermediates.
  std::vector<Routine> routines_;  // For each step.
  // For the steps whose kernels know where their rows lie in the batch: one for each micro-batch.
  std::map<int, std::vector<Kernel>> placed_kernels_;
  std::unique_ptr<Flight> background_;
  int background_step_ = 0;
  std::vector<Place> places_;
  std::vector<int> results_;  // The tensors whose memory goes to the caller.
  std::vector<std::byte*> arguments_;
  bool logs_values_ = log_.wants_values();
  int first_overwrite_ = INT_MAX;  // The step at which an input's memory first changes.
  std::exception_ptr failure_;
  int64_t memory_bytes_ = 0;
  int64_t bytes_received_ = 0;
};

}  // namespace partita
