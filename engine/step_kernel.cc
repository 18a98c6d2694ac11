#include "engine/step_kernel.h"

#include <utility>

#include "engine/kernels/packing.h"
#include "engine/tiles/tiled_kernel.h"
#include "proto/codec.h"

namespace partita {
namespace {

// The plan counts the blocks of the whole tensors, of which a rank has a part.
Shape BlocksOfShard(const Member& member, const pb::Step& step) {
  Shape blocks(step.loops_size());
  for (size_t i = 0; i < member.uses.size(); ++i) {
    for (int l = 0; l < step.loops_size(); ++l) {
      const Operand& operand = member.operand(i);
      if (const int dim = member.uses[i].dims[l]; dim >= 0)
        blocks[l] = operand.box.shape[dim] / (operand.whole.shape[dim] / step.loops(l));
    }
  }
  return blocks;
}

// A micro-batch is a shard in time, so its kernels see it as one: a box in the whole batch.
void PlaceInBatch(const pb::Op& op, const BatchPlace& place, KernelSpec& spec) {
  for (int i = 0; i < op.batch_dims_size(); ++i) {
    const int dim = op.batch_dims(i);
    if (dim < 0) continue;
    const size_t inputs = spec.inputs.size();
    Operand& operand = std::cmp_less(i, inputs) ? spec.inputs[i] : spec.outputs[i - inputs];
    const int64_t row = operand.whole.shape[dim] / place.rows.size();
    operand.whole.shape[dim] = row * place.rows_of_batch;
    operand.box.offset[dim] += row * place.rows.start;
  }
}

}  // namespace

KernelSpec SpecOf(const pb::Plan& plan, const std::vector<Shard>& shards, const pb::Step& step) {
  const pb::Op& op = plan.ops(step.index());
  KernelSpec spec = {.op = op.type(), .attributes = AttributesOf(op)};
  const auto operand = [&](int tensor) {
    const Shard& shard = shards[tensor];
    if (!shard.packing.empty()) return PackedOperand(shard.packing, shard.type, shard.box);
    return Operand{shard.type, shard.box, shard.window.strides};
  };
  for (const int input : step.inputs()) spec.inputs.push_back(operand(input));
  for (const int output : step.outputs()) spec.outputs.push_back(operand(output));
  return spec;
}

bool KnowsItsRows(const pb::Plan& plan, const pb::Step& step) {
  if (step.kind() != pb::Step::kernel) return false;
  const pb::Op& op = plan.ops(step.index());
  return op.batch_dims_size() > 0 && !op.has_exchange() &&
         FindOp(op.type())->tiling <= Tiling::kAlone;
}

StepKernel MakeStepKernel(const pb::Plan& plan, const std::vector<Shard>& shards, int step,
                          int threads, const std::shared_ptr<const Callbacks>& callbacks,
                          const BatchPlace& place) {
  StepKernel made;
  Nest nest;
  const auto [first, last] = StepsRunWith(plan, step);
  for (int s = first; s <= last; ++s) {
    const pb::Step& current = plan.steps(s);
    if (current.kind() != pb::Step::kernel) continue;
    Member& member = nest.members.emplace_back(
        Member{FindOp(plan.ops(current.index()).type()), SpecOf(plan, shards, current)});
    member.spec.threads = threads;
    member.spec.callbacks = callbacks;
    for (const auto* tensors : {&current.inputs(), &current.outputs()}) {
      for (const int t : *tensors) {
        const auto dims = LoopDims(current, member.uses.size());
        member.uses.push_back(
            {IsFused(plan, t) ? shards[t].base : kOuter, {dims.begin(), dims.end()}});
        made.operands.push_back(t);
      }
    }
    nest.blocks = BlocksOfShard(member, current);
    PlaceInBatch(plan.ops(current.index()), place, member.spec);
  }
  made.kernel = first == last && (threads == 1 || nest.blocks.empty())
                    ? MakeKernel(nest.members[0].spec)
                    : MakeTiledKernel(nest, threads);
  return made;
}

}  // namespace partita
