#include "engine/executor.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <utility>

#include "engine/transfer.h"
#include "graph/error.h"
#include "proto/codec.h"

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

Executor::Executor(pb::Plan plan, Communicator& comm, const ExecutorOptions& options)
    : plan_(std::move(plan)),
      comm_(comm),
      shards_(ShardsOf(plan_, comm.rank())),
      log_(options.logger, plan_, shards_, comm.rank()),
      arena_(comm.AllocateArena(plan_.arena_bytes())),
      buffers_(shards_.size()),
      memory_bytes_(plan_.arena_bytes()) {
  if (plan_.ranks() != comm.size()) {
    throw InputError("the plan is for {} ranks, but there are {}", plan_.ranks(), comm.size());
  }
  log_.Layouts();
  for (int t = 0; t < plan_.tensors_size(); ++t) {
    const pb::Tensor& tensor = plan_.tensors(t);
    const Shard& shard = shards_[t];
    if (tensor.storage() == pb::Tensor::arena) {
      buffers_[t] = Buffer(arena_, arena_.get() + tensor.arena_offset());
    } else if (tensor.storage() == pb::Tensor::constant) {
      buffers_[t] = options.constants->Load(tensor, comm.rank());
    } else if (tensor.storage() == pb::Tensor::output ||
               tensor.storage() == pb::Tensor::overwrite) {
      results_.push_back(t);
    }
    if (IsResident(tensor)) memory_bytes_ += shard.bytes();
  }
  for (const pb::Step& step : plan_.steps()) kernels_.push_back(Prepare(step, options));
}

Kernel Executor::Prepare(const pb::Step& step, const ExecutorOptions& options) const {
  if (step.kind() == pb::Step::view || step.kind() == pb::Step::slice) return nullptr;
  if (step.kind() == pb::Step::copy) {
    return [this, &step](std::span<std::byte* const> /*data*/) {
      Copy(ViewOf(step.inputs(0)), ViewOf(step.outputs(0)));
    };
  }
  if (step.kind() == pb::Step::transfer) {
    return MakeTransfer(comm_, plan_.transfers(step.index()), shards_[step.inputs(0)],
                        shards_[step.outputs(0)],
                        step.outputs_size() > 1 ? shards_[step.outputs(1)].bytes() : 0);
  }
  const pb::Op& op = plan_.ops(step.index());
  KernelSpec spec = {.op = op.type(),
                     .attributes = AttributesOf(op),
                     .threads = options.threads,
                     .callbacks = options.callbacks};
  const auto operand = [&](int tensor) {
    return Operand{shards_[tensor].type, shards_[tensor].box, shards_[tensor].window.strides};
  };
  for (const int input : step.inputs()) spec.inputs.push_back(operand(input));
  for (const int output : step.outputs()) spec.outputs.push_back(operand(output));
  try {
    return MakeKernel(spec);
  } catch (const InputError& error) {
    throw InputError("{}: {}", Describe(plan_, step), error.what());
  }
}

std::vector<ShardedTensor> Executor::LoadInputs(const std::map<std::string, Feed>& feeds) const {
  std::vector<ShardedTensor> inputs;
  for (const pb::Port& port : plan_.inputs()) {
    const auto feed = feeds.find(port.name());
    if (feed == feeds.end()) throw InputError("input \"{}\" is missing", port.name());
    const Shard& shard = shards_[port.tensor()];
    inputs.push_back(LoadShard(shard.type, shard.layout, comm_.rank(), feed->second));
  }
  return inputs;
}

std::vector<ShardedTensor> Executor::Run(std::span<const ShardedTensor> inputs) {
  Begin(inputs);
  for (int step = 0; step < plan_.steps_size(); ++step) {
    comm_.Poll();
    RunStep(step);
  }
  return End();
}

void Executor::Begin(std::span<const ShardedTensor> inputs) {
  if (std::ssize(inputs) != plan_.inputs_size()) {
    throw InputError("the plan takes {} tensors, not {}", plan_.inputs_size(), inputs.size());
  }
  for (int i = 0; i < plan_.inputs_size(); ++i) {
    const pb::Port& port = plan_.inputs(i);
    const Shard& shard = shards_[port.tensor()];
    if (inputs[i].type != shard.type || inputs[i].layout != shard.layout) {
      throw InputError("input \"{}\" is {} cut {}, but the plan is for {} cut {}", port.name(),
                       ToString(inputs[i].type), ToString(inputs[i].layout), ToString(shard.type),
                       ToString(shard.layout));
    }
    buffers_[port.tensor()] = inputs[i].buffer;
  }
  for (const int t : results_) {
    if (plan_.tensors(t).storage() == pb::Tensor::overwrite) {
      buffers_[t] = buffers_[plan_.tensors(t).base()];
    } else if (buffers_[t].use_count() != 1) {
      buffers_[t] = Allocate(shards_[t].bytes());
    }
  }
  failure_ = nullptr;
}

View Executor::ViewOf(int tensor) const {
  const Shard& shard = shards_[tensor];
  return {shard.type.dtype, buffers_[shard.base].get(), shard.window};
}

ShardedTensor Executor::CopyOf(int tensor) const {
  const Shard& shard = shards_[tensor];
  return {shard.type, shard.layout, shard.box, DenseCopy(ViewOf(tensor)).buffer()};
}

void Executor::RunStep(int step) {
  const pb::Step& current = plan_.steps(step);
  if (kernels_[step]) {
    arguments_.clear();
    for (const auto* tensors : {&current.inputs(), &current.outputs()}) {
      for (const int t : *tensors) {
        const Shard& shard = shards_[t];
        arguments_.push_back(buffers_[shard.base].get() +
                             (shard.window.offset * SizeOf(shard.type.dtype)));
      }
    }
    if (current.kind() == pb::Step::transfer) {
      RunTransfer(step);
    } else {
      RunKernel(step);
    }
  }
  if (log_.wants_values()) log_.Values(current, current.outputs(0), ViewOf(current.outputs(0)));
}

void Executor::RunKernel(int step) {
  const pb::Step& current = plan_.steps(step);
  std::exception_ptr failure;
  try {
    kernels_[step](arguments_);
    return;
  } catch (const Interrupted&) {
    throw;
  } catch (const InputError& error) {
    failure = std::make_exception_ptr(InputError("{}: {}", Describe(plan_, current), error.what()));
  } catch (const std::exception& error) {
    failure = std::make_exception_ptr(std::runtime_error(
        fmt::format("{}{}: {}", Describe(plan_, current), LastSteps(plan_, step), error.what())));
  }
  if (!failure_) failure_ = failure;
  // Zeros are unlikely to raise a second error, on a peer, that would hide this one.
  for (const int t : current.outputs()) std::memset(buffers_[t].get(), 0, shards_[t].bytes());
}

void Executor::RunTransfer(int step) {
  const pb::Step& current = plan_.steps(step);
  log_.EnterCollective(current);
  const int64_t received = comm_.bytes_received();
  const auto start = std::chrono::steady_clock::now();
  try {
    kernels_[step](arguments_);
  } catch (const Interrupted&) {
    throw;
  } catch (const TransportError& error) {
    throw TransportError(
        fmt::format("{} in {}{}", error.what(), Describe(plan_, current), LastSteps(plan_, step)));
  }
  const Communicator::Seconds elapsed = std::chrono::steady_clock::now() - start;
  log_.LeaveCollective(current, comm_.bytes_received() - received, elapsed.count());
}

std::vector<ShardedTensor> Executor::End() {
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
