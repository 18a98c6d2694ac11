// The kernel of a plan's step, or of the steps of one fusion.
#pragma once

#include <vector>

#include "engine/kernels/kernel.h"
#include "proto/plan.pb.h"
#include "proto/shard.h"

namespace partita {

struct StepKernel {
  Kernel kernel;
  std::vector<int> operands;  // The tensors whose first elements it takes.
};

KernelSpec SpecOf(const pb::Plan& plan, const std::vector<Shard>& shards, const pb::Step& step);

// For the steps that run together with the kernel step `step`.
StepKernel MakeStepKernel(const pb::Plan& plan, const std::vector<Shard>& shards, int step,
                          int threads, const std::shared_ptr<const Callbacks>& callbacks);

}  // namespace partita
