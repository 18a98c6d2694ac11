// Turns consecutive members of a nest into one chain of steps on floats.
#pragma once

#include <span>

#include "engine/tiles/nest.h"

namespace partita {

// Whether `next` can be added to the members of a chain; or begin one, if there are none.
bool ExtendsChain(std::span<const Member> chain, const Member& next);

// The kernel takes a pointer for each use of each member. Inner values stay in registers.
Kernel MakeChainKernel(std::span<const Member> chain);

}  // namespace partita
