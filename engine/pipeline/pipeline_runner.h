// Runs one rank's share of a pipeline: the calls of its stage's schedule, each of an ordinary plan.
#pragma once

#include <array>
#include <exception>

#include "collectives/team.h"
#include "engine/executor.h"
#include "engine/pipeline/courier.h"
#include "engine/pipeline/holdings.h"

namespace partita {

// Lists the steps of all stages, in order. Each call begins with a wait for its inputs and ends
// with the sending of its results, and each stage ends with a wait for the others. Those have no
// plan.
struct PipelineStep {
  enum Kind : uint8_t { kWait, kWork, kSend };
  Kind kind = kWait;
  int stage = 0;
  const pb::Call* call = nullptr;  // Null at a stage's end.
  const pb::Plan* plan = nullptr;
  int step = 0;
};
void ForEachStepOf(const pb::Plan& plan, const std::function<void(const PipelineStep&)>& visit);

class PipelineRunner final : public Runner {
 public:
  PipelineRunner(PlanPointer plan, Communicator& comm, ExecutorOptions options);

  using Runner::Run;
  std::vector<ShardedTensor> Run(std::span<const ShardedTensor> inputs,
                                 const StepObserver& after_step) override;

  int steps() const override { return steps_; }
  int64_t memory_bytes() const override;
  int64_t bytes_received() const override;

 private:
  struct LoadedPart {
    std::array<std::unique_ptr<Executor>, 2> executors;  // As the part's plans.
    std::vector<size_t> turns;  // Each micro-batch's place among its executor's.
    std::vector<int> spent;     // The tensors that no later part needs.
    bool overwrites = false;    // Inputs of the pipeline.
  };

  void Load(int index, const ExecutorOptions& options);
  void Begin(std::span<const ShardedTensor> inputs);
  void RunCalls(const StepObserver& after_step);
  // `step` is the number of the call's first step. It returns that of the next call's.
  int Call(const pb::Call& call, int step, const StepObserver& after_step);
  ShardedTensor Operand(int tensor, int micro_batch);
  void Log(const char* event, const pb::Call& call) const;

  const pb::Plan& plan_;
  Communicator& comm_;
  int stage_;
  TeamCommunicator team_;
  std::shared_ptr<spdlog::logger> logger_;
  Holdings holdings_;
  Courier courier_;
  std::vector<LoadedPart> parts_;
  int first_step_ = 0;
  int steps_ = 0;
  std::exception_ptr failure_;
  bool halted_ = false;  // All ranks know that one has failed.
};

}  // namespace partita
