// A float32 matrix product that packs its right operand, a block at a time.
#pragma once

#include "engine/kernels/gemm.h"

namespace partita {

// c = a b on one thread, where neither operand is transposed.
void PackedGemm(const GemmSize& size, const GemmOperand& a, const GemmOperand& b, std::byte* c);

}  // namespace partita
