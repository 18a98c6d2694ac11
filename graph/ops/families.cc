#include "graph/ops/families.h"

#include <algorithm>

namespace partita {

std::span<const OpDef> AllOps() {
  static const std::vector<OpDef> kOps = [] {
    std::vector<OpDef> ops;
    for (const auto family : {ElementwiseOps,
                              ActivationOps,
                              ReduceOps,
                              OrderOps,
                              NormalizeOps,
                              LossOps,
                              MatMulOps,
                              EinsumOps,
                              AttentionOps,
                              DecoderOps,
                              ShapeOps,
                              RearrangeOps,
                              GenerateOps,
                              IndexOps,
                              ConvOps,
                              PoolOps,
                              ResizeOps,
                              SampleOps,
                              RecurrentOps,
                              MixerOps,
                              SignalOps,
                              SelectOps,
                              FourierOps,
                              SortOps,
                              SolveOps,
                              OrthogonalOps,
                              ComplexOps,
                              PatchOps,
                              QuantizeOps,
                              NarrowOps,
                              MicrosoftOps,
                              MicrosoftAttentionOps,
                              MicrosoftQuantizeOps,
                              CustomOps}) {
      for (OpDef& op : family()) ops.push_back(std::move(op));
    }
    std::ranges::sort(ops, {}, &OpDef::name);
    return ops;
  }();
  return kOps;
}

}  // namespace partita
