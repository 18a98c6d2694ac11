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
#include "engine/step_kernel.h"
#include "engine/step_log.h"
#include "engine/store/sharded_tensor.h"
#include "engine/store/weight_store.h"
#include "proto/plan.pb.h"
#include "proto/shard.h"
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

class Executor {
 public:
  // Loads this rank's shards of the constants and prepares every step, without communicating.
  Executor(PlanPointer plan, Communicator& comm, const ExecutorOptions& options = {});
  Executor(pb::Plan plan, Communicator& comm, const ExecutorOptions& options = {})
      : Executor(std::make_shared<const pb::Plan>(std::move(plan)), comm, options) {}
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  const pb::Plan& plan() const { return plan_; }

  // The tensors that Run takes, from a feed for each input's name.
  std::vector<ShardedTensor> LoadInputs(const std::map<std::string, Feed>& feeds) const;

  // Collective. Takes a tensor for each of the plan's inputs, and gives one for each of its
  // outputs. A result's memory is used again only once the caller has let go of it. A rank whose
  // kernel throws goes on to the end, so that no peer waits for it, and throws then. But if
  // that happens before any input has been overwritten, all ranks stop short of doing so. From
  // there on the communicator's interrupt is deferred, until the caller allows it again.
  std::vector<ShardedTensor> Run(std::span<const ShardedTensor> inputs,
                                 const std::function<void(int)>& after_step = nullptr);

  // Run, a step at a time, for a caller that looks at what the steps give. The results of a
  // fusion are there after its last step. RunStep returns the step that comes next.
  void Begin(std::span<const ShardedTensor> inputs);
  int RunStep(int step);
  bool Works(int step) const {
    return routines_[step].kernel != nullptr || routines_[step].role == kMarker;
  }
  ShardedTensor CopyOf(int tensor) const;
  std::vector<ShardedTensor> End();

  // The arena, and this rank's shards of the constants, inputs and outputs.
  int64_t memory_bytes() const { return memory_bytes_; }
  // By the transfers and the kernels of all runs so far.
  int64_t bytes_received() const { return bytes_received_; }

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
  StepKernel Prepare(int step, const ExecutorOptions& options) const;
  View ViewOf(int tensor) const;
  std::byte* HomeOf(int base) const;
  std::byte* MemoryOf(int base) const;
  void SetArguments(int step);
  void LogValues(int step) const;
  void RunKernel(int step, const KernelContext& context = {});
  bool AllCanOverwrite();
  void Communicate(int step);
  int PassMarker(int step);
  [[noreturn]] void Rethrow(const TransportError& error, int step) const;

  PlanPointer owner_;
  const pb::Plan& plan_;
  Communicator& comm_;
  std::vector<Shard> shards_;
  StepLog log_;
  Loops loops_;
  std::shared_ptr<SharedArena> arena_;
  std::vector<Buffer> buffers_;    // For each tensor but the aliases and the intermediates.
  std::vector<Routine> routines_;  // For each step.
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
