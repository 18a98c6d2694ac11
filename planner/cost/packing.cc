#include "planner/cost/packing.h"

#include "proto/shard.h"

namespace partita {
namespace {

// Panels are multiplied by rows of consecutive elements. Any other left operand must be copied.
bool HasConsecutiveRows(const Window& window) {
  return window.shape.back() == 1 || window.strides.back() == 1;
}

}  // namespace

bool WantsPacked(const OpDef& op, const TensorType& shard) {
  constexpr int64_t kFewestColumns = 16;  // Fewer would leave most of each vector empty.
  return op.packs_weights && shard.dtype == DType::kFloat32 && shard.shape.size() == 2 &&
         shard.shape[1] >= kFewestColumns;
}

void MarkPacked(pb::Plan& plan) {
  const std::vector<Shard> largest = ShardsOf(plan, plan.ranks() - 1);
  for (pb::Tensor& tensor : *plan.mutable_tensors())
    tensor.set_packed(tensor.storage() == pb::Tensor::constant);
  for (const pb::Step& step : plan.steps()) {
    for (int i = 0; i < step.inputs_size(); ++i) {
      const Shard& shard = largest[step.inputs(i)];
      const bool wanted = i == 1 && step.kind() == pb::Step::kernel &&
                          WantsPacked(*FindOp(plan.ops(step.index()).type()),
                                      {shard.type.dtype, shard.box.shape}) &&
                          HasConsecutiveRows(largest[step.inputs(0)].window);
      if (!wanted) plan.mutable_tensors(step.inputs(i))->set_packed(false);
    }
  }
}

}  // namespace partita
