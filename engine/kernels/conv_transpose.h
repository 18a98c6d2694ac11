// ConvTranspose with strides. Seen from the output, most of its taps would meet the zeros between
// the input's positions. So each input position is multiplied by all weights instead, and the
// products are added to the places that they reach (known as col2im).
#pragma once

#include "engine/kernels/kernel.h"

namespace partita {

// Null if no stride is above 1.
Kernel MakeStridedConvTranspose(const KernelSpec& spec);

}  // namespace partita
