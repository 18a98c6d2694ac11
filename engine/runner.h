// What runs one rank's share of a plan, whether that is a pipeline or not.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "collectives/communicator.h"
#include "engine/kernels/kernel.h"
#include "engine/step_log.h"
#include "engine/store/sharded_tensor.h"
#include "engine/store/weight_store.h"
#include "proto/shared_plan.h"

namespace partita {

// The memory of intermediates. Executors that never run at the same time can share one, which is
// as large as the largest of them has needed.
struct SharedArena {
  Buffer memory;
  int64_t bytes = -1;
};

struct ExecutorOptions {
  int threads = 1;
  std::shared_ptr<spdlog::logger> logger;
  std::shared_ptr<WeightStore> weights = std::make_shared<WeightStore>();
  std::shared_ptr<SharedArena> arena;  // Null for one of its own.
  std::shared_ptr<const Callbacks> callbacks;
};

class Runner {
 public:
  // Is told the number of each step that had work to do, when that is done. In a pipeline the steps
  // are numbered as ForEachStepOf lists them. A step that is told again has taken more time.
  using StepObserver = std::function<void(int step)>;

  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  const pb::Plan& plan() const { return *owner_; }
  // The tensors that Run takes, from a feed for each input's name.
  std::vector<ShardedTensor> LoadInputs(const std::map<std::string, Feed>& feeds) const;

  // Collective. Takes a tensor for each of the plan's inputs, and gives one for each of its
  // outputs. A result's memory is used again only once the caller has let go of it. A rank whose
  // kernel throws goes on to the end, so that no peer waits for it, and throws then. But if
  // that happens before any input has been overwritten, all ranks stop short of doing so. From
  // there on the communicator's interrupt is deferred, until the caller allows it again.
  virtual std::vector<ShardedTensor> Run(std::span<const ShardedTensor> inputs,
                                         const StepObserver& after_step) = 0;
  std::vector<ShardedTensor> Run(std::span<const ShardedTensor> inputs) { return Run(inputs, {}); }

  virtual int steps() const = 0;
  // The arena, and this rank's shards of the constants, inputs and outputs.
  virtual int64_t memory_bytes() const = 0;
  // By the transfers and the kernels of all runs so far.
  virtual int64_t bytes_received() const = 0;

 protected:
  // Throws InputError if the plan is for another number of ranks.
  Runner(PlanPointer plan, const Communicator& comm);

  const PlanPointer& owner() const { return owner_; }
  // Throws InputError unless they are as many as the plan takes, and lie as it does. `shards` are
  // those of the plan's tensors.
  void CheckInputs(std::span<const ShardedTensor> inputs, const std::vector<Shard>& shards) const;

 private:
  PlanPointer owner_;
  int rank_;
};

// Loads this rank's shards of the constants and prepares every step, without communicating.
std::unique_ptr<Runner> MakeRunner(PlanPointer plan, Communicator& comm,
                                   const ExecutorOptions& options = {});

}  // namespace partita
