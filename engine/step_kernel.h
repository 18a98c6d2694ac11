// The kernel of a plan's step, or of the steps of one fusion.
#pragma once

#include <vector>

#include "engine/kernels/kernel.h"
#include "proto/plan.pb.h"
#include "proto/shard.h"

namespace partita {

// Which rows of its batch a micro-batch has.
struct BatchPlace {
  Span rows;
  int64_t rows_of_batch = 0;
};

// Whether the step's kernel may differ between micro-batches of one size, as one that draws does.
bool KnowsItsRows(const pb::Plan& plan, const pb::Step& step);

struct StepKernel {
  Kernel kernel;
  std::vector<int> operands;  // The tensors whose first elements it takes.
};

KernelSpec SpecOf(const pb::Plan& plan, const std::vector<Shard>& shards, const pb::Step& step);

// For the steps that run together with the kernel step `step`.
StepKernel MakeStepKernel(const pb::Plan& plan, const std::vector<Shard>& shards, int step,
                          int threads, const std::shared_ptr<const Callbacks>& callbacks,
                          const BatchPlace& place);

}  // namespace partita
