// The fast float32 convolution: a matrix product whose panels are gathered from the input's
// windows.
#pragma once

#include "engine/kernels/kernel.h"

namespace partita {

// Returns no kernel for a Conv that it does not suit.
Kernel MakePanelConvKernel(const KernelSpec& spec);

}  // namespace partita
