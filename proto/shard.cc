#include "proto/shard.h"

#include "graph/define/op.h"
#include "proto/codec.h"

namespace partita {

std::vector<Shard> ShardsOf(const pb::Plan& plan, int rank) {
  std::vector<Shard> shards;
  for (int t = 0; t < plan.tensors_size(); ++t) {
    Shard& shard = shards.emplace_back(Shard{TypeOf(plan.tensors(t)), LayoutOf(plan.tensors(t))});
    shard.box = BoxOf(shard.type.shape, shard.layout, rank);
    shard.base = BaseOf(plan, t);
    shard.packing = plan.tensors(t).packing();
    shard.window = DenseWindow(shard.box.shape);
  }
  for (const pb::Step& step : plan.steps()) {
    Shard& to = shards[step.outputs(0)];
    if (to.base == step.outputs(0) || to.box.empty()) continue;
    const Shard& from = shards[step.inputs(0)];
    if (step.kind() == pb::Step::slice) {
      to.window = Crop(from.window, Relative(to.box, from.box));
    } else if (step.kind() == pb::Step::transfer) {
      Box placed = to.box;
      const auto& corner = plan.tensors(step.outputs(0)).corner();
      for (int d = 0; d < corner.size(); ++d) placed.offset[d] += corner[d];
      to.window = Crop(shards[to.base].window, Relative(placed, shards[to.base].box));
    } else {
      const pb::Op& op = plan.ops(step.index());
      to.window = FindOp(op.type())->view(from.window, to.box.shape, AttributesOf(op)).value();
    }
  }
  return shards;
}

}  // namespace partita
