#include "engine/pipeline/pipeline_runner.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "collectives/control.h"
#include "proto/codec.h"
#include "proto/pipeline.h"

namespace partita {
namespace {

int StageOfRank(const pb::Plan& plan, int rank) {
  int stage = 0;
  while (!TeamOfStage(plan, stage).Has(rank)) ++stage;
  return stage;
}

}  // namespace

void ForEachStepOf(const pb::Plan& plan, const std::function<void(const PipelineStep&)>& visit) {
  for (int stage = 0; stage < plan.stages_size(); ++stage) {
    for (const pb::Call& call : plan.stages(stage).calls()) {
      visit({PipelineStep::kWait, stage, &call});
      if (call.part() == kAgreement) continue;
      const pb::Plan& own = PlanFor(plan, plan.pipeline().parts(call.part()), call.micro_batch());
      for (int s = 0; s < own.steps_size(); ++s)
        visit({PipelineStep::kWork, stage, &call, &own, s});
      visit({PipelineStep::kSend, stage, &call});
    }
    visit({PipelineStep::kWait, stage});
  }
}

PipelineRunner::PipelineRunner(PlanPointer plan, Communicator& comm, ExecutorOptions options)
    : Runner(std::move(plan), comm),
      plan_(*owner()),
      comm_(comm),
      stage_(StageOfRank(plan_, comm.rank())),
      team_(comm, TeamOfStage(plan_, stage_)),
      logger_(options.logger),
      holdings_(plan_, comm.rank()),
      courier_(plan_, holdings_, comm),
      parts_(plan_.pipeline().parts_size()) {
  if (!options.arena) options.arena = std::make_shared<SharedArena>();
  const std::vector<Buffer> constants = options.weights->Load(plan_, holdings_.shards());
  for (int t = 0; t < plan_.tensors_size(); ++t) {
    if (constants[t]) holdings_.Set(t, constants[t]);
  }
  std::set<int> needed;
  for (int p = plan_.pipeline().parts_size(); p-- > 0;) {
    const pb::Part& part = plan_.pipeline().parts(p);
    if (part.stage() != stage_) continue;
    for (const auto* tensors : {&part.inputs(), &part.outputs()}) {
      for (const int t : *tensors) {
        if (plan_.tensors(t).each() && needed.insert(t).second) parts_[p].spent.push_back(t);
      }
    }
  }
  for (int p = 0; p < plan_.pipeline().parts_size(); ++p) {
    if (plan_.pipeline().parts(p).stage() == stage_) Load(p, options);
  }
  ForEachStepOf(plan_, [&](const PipelineStep& step) {
    ++steps_;
    if (step.stage < stage_) ++first_step_;
  });
}

void PipelineRunner::Load(int index, const ExecutorOptions& options) {
  const pb::Part& part = plan_.pipeline().parts(index);
  LoadedPart& loaded = parts_[index];
  std::vector<MicroBatches> batches(
      part.plans_size(), {plan_.pipeline().rows(), {}, TeamOfStage(plan_, stage_).first});
  for (int j = 0; j < CallsOf(plan_, part); ++j) {
    std::vector<Span>& rows = batches[batches.size() > 1 ? FormOf(plan_, j) : 0].rows;
    loaded.turns.push_back(rows.size());
    rows.push_back(RowsOf(plan_, j));
  }
  for (int form = 0; form < part.plans_size(); ++form) {
    loaded.executors.at(form) = std::make_unique<Executor>(PlanPointer(owner(), &part.plans(form)),
                                                           team_, options, batches[form]);
  }
  loaded.overwrites = std::ranges::any_of(
      part.outputs(), [&](int t) { return plan_.tensors(t).storage() == pb::Tensor::overwrite; });
}

void PipelineRunner::Begin(std::span<const ShardedTensor> inputs) {
  CheckInputs(inputs, holdings_.shards());
  for (int i = 0; i < plan_.inputs_size(); ++i) {
    const int t = plan_.inputs(i).tensor();
    holdings_.Set(t, Repacked(inputs[i], plan_.tensors(t).packing()).buffer);
  }
  for (int t = 0; t < plan_.tensors_size(); ++t) {
    if (!plan_.tensors(t).accumulates() || !holdings_.IsHere(t)) continue;
    const View total = holdings_.ViewOf(t, 0);
    FillNeutral(static_cast<Reduction>(plan_.tensors(t).reduction()), total.dtype, total.data(),
                total.size());
  }
  failure_ = nullptr;
  halted_ = false;
  courier_.Begin();
}

std::vector<ShardedTensor> PipelineRunner::Run(std::span<const ShardedTensor> inputs,
                                               const StepObserver& after_step) {
  try {
    Begin(inputs);
    RunCalls(after_step);
  } catch (...) {
    courier_.Abandon();
    holdings_.ReleaseAll();
    throw;
  }
  std::vector<ShardedTensor> outputs;
  for (const pb::Port& port : plan_.outputs()) {
    const Shard& shard = holdings_.ShardOf(port.tensor(), 0);
    outputs.push_back({shard.type, shard.layout, shard.box, holdings_.MemoryOf(port.tensor(), 0)});
  }
  holdings_.ReleaseAll();
  if (failure_) std::rethrow_exception(failure_);
  return outputs;
}

void PipelineRunner::RunCalls(const StepObserver& after_step) {
  int step = first_step_;
  bool agreed = false;
  for (const pb::Call& call : plan_.stages(stage_).calls()) {
    if (call.part() != kAgreement) {
      step = Call(call, step, after_step);
      // A part that adds to a total has deferred the interrupt, but has changed no input.
      if (!agreed && !parts_[call.part()].overwrites) comm_.defer_interrupt(false);
      continue;
    }
    comm_.defer_interrupt(agreed = true);
    halted_ = !AllEqual(comm_, failure_ ? 1 : 0) || failure_;
    if (after_step) after_step(step);
    ++step;
  }
  courier_.End();
  if (!halted_) courier_.Commit();
  if (after_step) after_step(step);
}

ShardedTensor PipelineRunner::Operand(int tensor, int micro_batch) {
  const Shard& shard = holdings_.ShardOf(tensor, micro_batch);
  ShardedTensor operand = {shard.type, shard.layout, shard.box,
                           holdings_.MemoryOf(tensor, micro_batch), shard.packing};
  operand.layout.team = {};
  return operand;
}

int PipelineRunner::Call(const pb::Call& call, int step, const StepObserver& after_step) {
  const pb::Part& part = plan_.pipeline().parts(call.part());
  const LoadedPart& loaded = parts_[call.part()];
  const int j = call.micro_batch();
  Executor& executor = *loaded.executors.at(part.plans_size() > 1 ? FormOf(plan_, j) : 0);
  Log("waits for", call);
  std::vector<ShardedTensor> inputs;
  std::vector<Buffer> results;
  for (const int t : part.inputs()) {
    courier_.Fetch(t, j);
    inputs.push_back(Operand(t, j));
  }
  for (const int t : part.outputs()) {
    courier_.MakeRoom(t);
    results.push_back(holdings_.MemoryOf(t, j));
  }
  if (after_step) after_step(step);
  Log("runs", call);
  StepObserver after_own_step;
  if (after_step) after_own_step = [&](int own) { after_step(step + 1 + own); };
  try {
    if (!halted_) executor.RunInto(inputs, results, loaded.turns[j], after_own_step);
  } catch (const TransportError&) {
    throw;
  } catch (const std::exception&) {
    if (!failure_) failure_ = std::current_exception();
  }
  const bool closing = part.kind() == pb::Part::closing;
  for (const int t : part.outputs()) courier_.Dispatch(t, closing ? plan_.micro_batches() - 1 : j);
  for (const int t : loaded.spent) holdings_.Release(t, j);
  step += executor.steps() + 1;
  if (after_step) after_step(step);
  return step + 1;
}

void PipelineRunner::Log(const char* event, const pb::Call& call) const {
  if (!logger_) return;
  logger_->info("stage {} {} its {} part, micro-batch {}", stage_, event,
                pb::Part::Kind_Name(plan_.pipeline().parts(call.part()).kind()),
                call.micro_batch());
}

int64_t PipelineRunner::memory_bytes() const {
  return BytesOfParts(plan_, stage_, comm_.rank()) + holdings_.bytes();
}

int64_t PipelineRunner::bytes_received() const {
  int64_t bytes = courier_.bytes_received();
  for (const LoadedPart& part : parts_) {
    for (const std::unique_ptr<Executor>& executor : part.executors)
      bytes += executor ? executor->bytes_received() : 0;
  }
  return bytes;
}

}  // namespace partita
