#include "engine/shard.h"

#include "graph/define/op.h"
#include "proto/codec.h"

namespace partita {

namespace {

// Panels are multiplied by rows of consecutive elements.
bool HasRows(const Window& window) {
  return window.shape.back() == 1 || window.strides.back() == 1;
}

void MarkPacked(const pb::Plan& plan, std::vector<Shard>& shards) {
  for (int t = 0; t < plan.tensors_size(); ++t)
    shards[t].packed = plan.tensors(t).storage() == pb::Tensor::constant;
  for (const pb::Step& step : plan.steps()) {
    for (int i = 0; i < step.inputs_size(); ++i) {
      Shard& shard = shards[step.inputs(i)];
      shard.packed = shard.packed && i == 1 && step.kind() == pb::Step::kernel &&
                     PacksWeights(*FindOp(plan.ops(step.index()).type()),
                                  {shard.type.dtype, shard.box.shape}) &&
                     HasRows(shards[step.inputs(0)].window);
    }
  }
}

}  // namespace

std::vector<Shard> ShardsOf(const pb::Plan& plan, int rank) {
  std::vector<Shard> shards;
  for (int t = 0; t < plan.tensors_size(); ++t) {
    Shard& shard = shards.emplace_back(Shard{TypeOf(plan.tensors(t)), LayoutOf(plan.tensors(t))});
    shard.box = BoxOf(shard.type.shape, shard.layout, rank);
    shard.base = BaseOf(plan, t);
    shard.window = DenseWindow(shard.box.shape);
  }
  for (const pb::Step& step : plan.steps()) {
    Shard& to = shards[step.outputs(0)];
    if (to.base == step.outputs(0) || to.box.empty()) continue;
    const Shard& from = shards[step.inputs(0)];
    if (step.kind() == pb::Step::slice) {
      to.window = Crop(from.window, Relative(to.box, from.box));
    } else {
      const pb::Op& op = plan.ops(step.index());
      to.window = FindOp(op.type())->view(from.window, to.box.shape, AttributesOf(op)).value();
    }
  }
  MarkPacked(plan, shards);
  return shards;
}

}  // namespace partita
