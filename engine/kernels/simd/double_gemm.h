// The matrix product of float64.
#pragma once

#include "engine/kernels/gemm.h"

namespace partita {

// c = a b, where c is dense and no size is 0.
void DoubleGemm(const GemmSize& size, const GemmOperand& a, const GemmOperand& b, double* c);

}  // namespace partita
