// The operator families. Each is a file of this folder, and AllOps joins them.
#pragma once

#include <vector>

#include "graph/define/signatures.h"

namespace partita {

std::vector<OpDef> ElementwiseOps();
std::vector<OpDef> ActivationOps();
std::vector<OpDef> ReduceOps();
std::vector<OpDef> OrderOps();
std::vector<OpDef> NormalizeOps();
std::vector<OpDef> LossOps();
std::vector<OpDef> MatMulOps();
std::vector<OpDef> EinsumOps();
std::vector<OpDef> AttentionOps();
std::vector<OpDef> DecoderOps();
std::vector<OpDef> ShapeOps();
std::vector<OpDef> RearrangeOps();
std::vector<OpDef> GenerateOps();
std::vector<OpDef> IndexOps();
std::vector<OpDef> ConvOps();
std::vector<OpDef> PoolOps();
std::vector<OpDef> ResizeOps();
std::vector<OpDef> SampleOps();
std::vector<OpDef> RecurrentOps();
std::vector<OpDef> MixerOps();
std::vector<OpDef> SignalOps();
std::vector<OpDef> SelectOps();
std::vector<OpDef> FourierOps();
std::vector<OpDef> SortOps();
std::vector<OpDef> SolveOps();
std::vector<OpDef> OrthogonalOps();
std::vector<OpDef> ComplexOps();
std::vector<OpDef> PatchOps();
std::vector<OpDef> QuantizeOps();
std::vector<OpDef> NarrowOps();
std::vector<OpDef> MicrosoftOps();
std::vector<OpDef> MicrosoftAttentionOps();
std::vector<OpDef> MicrosoftQuantizeOps();
std::vector<OpDef> CustomOps();

}  // namespace partita
