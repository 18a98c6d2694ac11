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

StepKernel MakeStepKernel(const pb::Plan& plan, const std::vector<Shard>& shards, int step,
                          int threads, const std::shared_ptr<const Callbacks>& callbacks) {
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
  }
  made.kernel = first == last && (threads == 1 || nest.blocks.empty())
                    ? MakeKernel(nest.members[0].spec)
                    : MakeTiledKernel(nest, threads);
  return made;
}

}  // namespace partita
