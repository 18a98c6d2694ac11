// A float32 convolution with a 3 x 3 window, by Winograd's algorithm F(2 x 2, 3 x 3) (Lavin and
// Gray, "Fast Algorithms for Convolutional Neural Networks"). It needs 16 products for each 2 x 2
// outputs, and not 36. Its error is about that of the plain sum, but an infinite input can give
// NaN.
#pragma once

#include "engine/kernels/kernel.h"

namespace partita {

// Returns no kernel for a Conv that it does not suit.
Kernel MakeWinogradKernel(const KernelSpec& spec);

}  // namespace partita
