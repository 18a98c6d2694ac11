#include "engine/executor.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "collectives/control.h"
#include "engine/owners/by_owner.h"
#include "engine/owners/shared.h"
#include "engine/transfer.h"
#include "proto/codec.h"
#include "tensor/error.h"

namespace partita {
namespace {

std::string LastSteps(const pb::Plan& plan, int current) {
  constexpr int kShown = 3;
  std::string text;
  for (int s = std::max(current - kShown, 0); s < current; ++s) {
    text += (text.empty() ? " (its last steps were " : ", ") + Describe(plan, plan.steps(s));
  }
  return text.empty() ? text : text + ")";
}

}  // namespace

Executor::Executor(PlanPointer plan, Communicator& comm, const ExecutorOptions& options,
                   const MicroBatches& batches)
    : Runner(std::move(plan), comm),
      plan_(*owner()),
      comm_(comm),
      shards_(ShardsOf(plan_, comm.rank())),
      log_(options.logger, plan_, shards_, comm.rank(), batches.first_rank),
      loops_(plan_, shards_, comm),
      arena_(options.arena ? options.arena : std::make_shared<SharedArena>()),
      memory_bytes_(plan_.arena_bytes() + KernelMemoryBytes(plan_)) {
  log_.Layouts();
  if (arena_->bytes < plan_.arena_bytes())
    *arena_ = {Allocate(plan_.arena_bytes()), plan_.arena_bytes()};
  buffers_ = options.weights->Load(plan_, shards_);
  for (int t = 0; t < plan_.tensors_size(); ++t) {
    const pb::Tensor& tensor = plan_.tensors(t);
    const Shard& shard = shards_[t];
    if (tensor.storage() == pb::Tensor::output || tensor.storage() == pb::Tensor::overwrite)
      results_.push_back(t);
    if (IsResident(tensor)) memory_bytes_ += shard.bytes();
  }
  for (int s = 0; s < plan_.steps_size(); ++s) {
    const Span first = batches.rows.empty() ? Span() : batches.rows[0];
    AddRoutine(Prepare(s, options, {first, batches.rows_of_batch}), plan_.steps(s));
    if (batches.rows.size() > 1 && KnowsItsRows(plan_, plan_.steps(s))) {
      for (const Span& rows : batches.rows)
        placed_kernels_[s].push_back(Prepare(s, options, {rows, batches.rows_of_batch}).kernel);
    }
    if (plan_.tensors(shards_[plan_.steps(s).outputs(0)].base).storage() == pb::Tensor::overwrite)
      first_overwrite_ = std::min(first_overwrite_, s);
  }
}

void Executor::AddRoutine(StepKernel made, const pb::Step& step) {
  Role role = step.kind() == pb::Step::transfer ? kTransfer : kLocal;
  if (step.kind() == pb::Step::kernel && plan_.ops(step.index()).has_exchange())
    role = kCommunicates;
  if (IsMarker(step)) role = kMarker;
  routines_.push_back({std::move(made.kernel), static_cast<int>(places_.size()),
                       static_cast<int>(made.operands.size()), role});
  for (const int t : made.operands) {
    const Shard& shard = shards_[t];
    const pb::Tensor& base = plan_.tensors(shard.base);
    const int64_t offset = shard.window.offset * SizeOf(shard.type.dtype);
    if (const std::optional<int> slot = loops_.SlotOf(shard.base)) {
      places_.push_back({kInSlot - *slot, offset});
    } else if (base.storage() == pb::Tensor::arena) {
      places_.push_back({kInArena, base.arena_offset() + offset});
    } else {
      places_.push_back({shard.base, offset});
    }
  }
}

StepKernel Executor::Prepare(int step, const ExecutorOptions& options, const BatchPlace& place) {
  const pb::Step& current = plan_.steps(step);
  if (current.kind() == pb::Step::copy) {
    const Shard& from = shards_[current.inputs(0)];
    return {[dtype = from.type.dtype, in = Window{from.box.shape, from.window.strides},
             out = DenseWindow(from.box.shape)](Pointers data, const KernelContext& /*context*/) {
              Copy({dtype, data[0], in}, {dtype, data[1], out});
            },
            {current.inputs(0), current.outputs(0)}};
  }
  if (current.kind() == pb::Step::test) return {nullptr, {current.inputs(0)}};
  if (StepsRunWith(plan_, step).second != step) return {};
  if (current.kind() == pb::Step::transfer)
    return MakeTransfer(comm_, plan_, shards_, step, background_);
  if (current.kind() != pb::Step::kernel) return {};
  if (const pb::Op& op = plan_.ops(current.index()); op.has_exchange())
    return (WorksByOwner(op) ? MakeKernelByOwner : MakeSharedKernel)(comm_, plan_, shards_,
                                                                     current);
  try {
    return MakeStepKernel(plan_, shards_, step, options.threads, options.callbacks, place);
  } catch (const InputError& error) {
    throw InputError("{}: {}", Describe(plan_, current), error.what());
  }
}

std::vector<ShardedTensor> Executor::Run(std::span<const ShardedTensor> inputs,
                                         const StepObserver& after_step) {
  Begin(inputs);
  RunSteps(after_step);
  return End();
}

void Executor::RunInto(std::span<const ShardedTensor> inputs, std::span<const Buffer> results,
                       size_t micro_batch, const StepObserver& after_step) {
  for (const auto& [step, kernels] : placed_kernels_) routines_[step].kernel = kernels[micro_batch];
  const auto base_of = [&](size_t i) {
    return shards_[plan_.outputs(static_cast<int>(i)).tensor()].base;
  };
  // They are only lent, so that the caller can tell when its buffers are free.
  for (size_t i = 0; i < results.size(); ++i)
    buffers_[base_of(i)] = Buffer(results[i].get(), [](std::byte* /*memory*/) {});
  Begin(inputs);
  const bool complete = RunSteps(after_step);
  for (size_t i = 0; i < results.size() && !complete; ++i) {
    if (plan_.tensors(base_of(i)).storage() == pb::Tensor::output)
      std::memset(results[i].get(), 0, shards_[base_of(i)].bytes());
  }
  End();
}

bool Executor::RunSteps(const StepObserver& after_step) {
  for (int step = 0, next = 0; step < plan_.steps_size(); step = next) {
    if (background_ && step >= plan_.steps(background_step_).ends_before()) {
      FinishBackground();
      if (after_step) after_step(background_step_);
    }
    if (Works(step)) comm_.Poll();
    if (step == first_overwrite_ && !AllCanOverwrite()) return false;
    next = RunStep(step);
    if (after_step && Works(step)) after_step(step);
  }
  return true;
}

// No rank has failed so far, and none will in the step that first overwrites an input.
bool Executor::AllCanOverwrite() {
  const pb::Step& step = plan_.steps(first_overwrite_);
  if (step.kind() == pb::Step::kernel && FindOp(plan_.ops(step.index()).type())->patches) {
    SetArguments(first_overwrite_);
    RunKernel(first_overwrite_, {.only_checks = true});
  }
  comm_.defer_interrupt(true);
  return AllEqual(comm_, failure_ ? 1 : 0) && !failure_;
}

void Executor::Begin(std::span<const ShardedTensor> inputs) {
  CheckInputs(inputs, shards_);
  background_ = nullptr;
  for (int i = 0; i < plan_.inputs_size(); ++i) {
    const pb::Port& port = plan_.inputs(i);
    const Shard& shard = shards_[port.tensor()];
    buffers_[port.tensor()] = inputs[i].packing == shard.packing
                                  ? inputs[i].buffer
                                  : Repacked(inputs[i], shard.packing).buffer;
  }
  for (const int t : results_) {
    if (plan_.tensors(t).storage() == pb::Tensor::overwrite) {
      buffers_[t] = buffers_[plan_.tensors(t).base()];
    } else if (buffers_[t].use_count() != 1) {
      buffers_[t] = Allocate(shards_[t].bytes());
    }
  }
  loops_.Begin([this](int tensor) { return HomeOf(tensor); });
  failure_ = nullptr;
}

std::byte* Executor::MemoryOf(int base) const {
  const std::optional<int> slot = loops_.SlotOf(base);
  return slot ? loops_.MemoryAt(*slot) : HomeOf(base);
}

std::byte* Executor::HomeOf(int base) const {
  const pb::Tensor& tensor = plan_.tensors(base);
  return tensor.storage() == pb::Tensor::arena ? arena_->memory.get() + tensor.arena_offset()
                                               : buffers_[base].get();
}

View Executor::ViewOf(int tensor) const {
  const Shard& shard = shards_[tensor];
  return {shard.type.dtype, MemoryOf(shard.base), shard.window};
}

ShardedTensor Executor::CopyOf(int tensor) const {
  const Shard& shard = shards_[tensor];
  if (!shard.packing.empty())
    return Repacked({shard.type, shard.layout, shard.box, buffers_[shard.base], shard.packing}, "");
  return {shard.type, shard.layout, shard.box, DenseCopy(ViewOf(tensor)).buffer()};
}

void Executor::SetArguments(int step) {
  arguments_.clear();
  const Routine& routine = routines_[step];
  for (const Place& place : std::span(places_).subspan(routine.first_place, routine.places)) {
    if (place.buffer <= kInSlot) {
      arguments_.push_back(loops_.MemoryAt(kInSlot - place.buffer) + place.offset);
      continue;
    }
    const Buffer& memory = place.buffer == kInArena ? arena_->memory : buffers_[place.buffer];
    arguments_.push_back(memory.get() + place.offset);
  }
}

int Executor::RunStep(int step) {
  if (background_ && step >= plan_.steps(background_step_).ends_before()) FinishBackground();
  if (Works(step)) {
    if (background_) background_->Advance();
    SetArguments(step);
    if (routines_[step].role == kMarker) return PassMarker(step);
    if (routines_[step].role == kLocal) {
      RunKernel(step);
    } else {
      Communicate(step);
    }
  }
  if (logs_values_) LogValues(step);
  return step + 1;
}

int Executor::PassMarker(int step) {
  try {
    return loops_.Pass(step, arguments_.empty() || *arguments_[0] != std::byte{0},
                       failure_ != nullptr);
  } catch (const TransportError& error) {
    Rethrow(error, step);
  }
}

void Executor::Rethrow(const TransportError& error, int step) const {
  if (dynamic_cast<const Interrupted*>(&error) != nullptr) throw Interrupted();
  throw TransportError(fmt::format("{} in {}{}", error.what(), Describe(plan_, plan_.steps(step)),
                                   LastSteps(plan_, step)));
}

void Executor::LogValues(int step) const {
  const auto [first, last] = StepsRunWith(plan_, step);
  for (int s = first; s <= last && step == last; ++s) {
    const int output = plan_.steps(s).outputs(0);
    if (!IsFused(plan_, output))
      log_.Values(plan_.steps(s), output,
                  shards_[output].packing.empty() ? ViewOf(output) : CopyOf(output).view());
  }
}

void Executor::RunKernel(int step, const KernelContext& context) {
  const pb::Step& current = plan_.steps(step);
  std::exception_ptr failure;
  try {
    routines_[step].kernel(arguments_, context);
    return;
  } catch (const TransportError&) {
    throw;
  } catch (const InputError& error) {
    failure = std::make_exception_ptr(InputError("{}: {}", Describe(plan_, current), error.what()));
  } catch (const std::exception& error) {
    failure = std::make_exception_ptr(std::runtime_error(
        fmt::format("{}{}: {}", Describe(plan_, current), LastSteps(plan_, step), error.what())));
  }
  if (!failure_) failure_ = failure;
  if (context.only_checks) return;
  // Zeros are unlikely to raise a second error, on a peer, that would hide this one.
  for (int s = StepsRunWith(plan_, step).first; s <= step; ++s) {
    for (const int t : plan_.steps(s).outputs()) {
      if (std::byte* memory = MemoryOf(t)) std::memset(memory, 0, shards_[t].bytes());
    }
  }
}

void Executor::Communicate(int step) {
  const pb::Step& current = plan_.steps(step);
  log_.EnterCollective(current);
  const int64_t received = comm_.bytes_received();
  const auto start = std::chrono::steady_clock::now();
  try {
    if (routines_[step].role == kTransfer) {
      routines_[step].kernel(arguments_, {});
    } else {
      RunKernel(step);
    }
  } catch (const TransportError& error) {
    Rethrow(error, step);
  }
  if (current.ends_before() > 0) {
    background_step_ = step;
    if (logs_values_) FinishBackground();
  }
  const Communicator::Seconds elapsed = std::chrono::steady_clock::now() - start;
  log_.LeaveCollective(current, comm_.bytes_received() - received, elapsed.count());
  if (current.ends_before() == 0) bytes_received_ += comm_.bytes_received() - received;
}

void Executor::FinishBackground() {
  const std::unique_ptr<Flight> flight = std::move(background_);
  try {
    flight->Wait();
  } catch (const TransportError& error) {
    Rethrow(error, background_step_);
  }
  bytes_received_ += flight->bytes_received();
}

std::vector<ShardedTensor> Executor::End() {
  if (background_) FinishBackground();
  std::vector<ShardedTensor> outputs;
  for (const pb::Port& port : plan_.outputs()) {
    const Shard& shard = shards_[port.tensor()];
    outputs.push_back({shard.type, shard.layout, shard.box, buffers_[shard.base]});
  }
  for (const pb::Port& port : plan_.inputs()) buffers_[port.tensor()] = nullptr;
  for (const int t : results_) {
    if (plan_.tensors(t).storage() == pb::Tensor::overwrite) buffers_[t] = nullptr;
  }
  if (failure_) std::rethrow_exception(failure_);
  return outputs;
}

}  // namespace partita
