// The kernel of the operator Custom, which calls the user's code on one rank's shards.
#pragma once

#include "engine/kernels/kernel.h"

namespace partita {

// Loads the code, or throws InputError. The user's kernel is not called for an empty shard.
Kernel MakeCustomKernel(const KernelSpec& spec);

}  // namespace partita
