#include "engine/runner.h"

#include "engine/executor.h"
#include "engine/pipeline/pipeline_runner.h"
#include "proto/codec.h"
#include "tensor/error.h"

namespace partita {

Runner::Runner(PlanPointer plan, const Communicator& comm)
    : owner_(std::move(plan)), rank_(comm.rank()) {
  if (owner_->ranks() != comm.size()) {
    throw InputError("the plan is for {} ranks, but there are {}", owner_->ranks(), comm.size());
  }
}

std::vector<ShardedTensor> Runner::LoadInputs(const std::map<std::string, Feed>& feeds) const {
  std::vector<ShardedTensor> inputs;
  for (const pb::Port& port : plan().inputs()) {
    const auto feed = feeds.find(port.name());
    if (feed == feeds.end()) throw InputError("input \"{}\" is missing", port.name());
    const pb::Tensor& tensor = plan().tensors(port.tensor());
    inputs.push_back(LoadShard(TypeOf(tensor), LayoutOf(tensor), rank_, feed->second));
  }
  return inputs;
}

void Runner::CheckInputs(std::span<const ShardedTensor> inputs,
                         const std::vector<Shard>& shards) const {
  if (std::ssize(inputs) != plan().inputs_size()) {
    throw InputError("the plan takes {} tensors, not {}", plan().inputs_size(), inputs.size());
  }
  for (int i = 0; i < plan().inputs_size(); ++i) {
    const pb::Port& port = plan().inputs(i);
    const Shard& shard = shards[port.tensor()];
    if (inputs[i].type == shard.type && inputs[i].layout == shard.layout) continue;
    throw InputError("input \"{}\" is {} cut {}, but the plan is for {} cut {}", port.name(),
                     ToString(inputs[i].type), ToString(inputs[i].layout), ToString(shard.type),
                     ToString(shard.layout));
  }
}

std::unique_ptr<Runner> MakeRunner(PlanPointer plan, Communicator& comm,
                                   const ExecutorOptions& options) {
  if (plan->has_pipeline()) return std::make_unique<PipelineRunner>(std::move(plan), comm, options);
  return std::make_unique<Executor>(std::move(plan), comm, options);
}

}  // namespace partita
