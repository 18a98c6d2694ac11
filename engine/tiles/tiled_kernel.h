// Runs a nest a tile at a time, with the members' ordinary kernels. This is all there is to fusion,
// and to threads within a rank.
#pragma once

#include "engine/tiles/nest.h"

namespace partita {

// The kernel takes a pointer for each use of each member. Those of inner values are not read.
Kernel MakeTiledKernel(const Nest& nest, int threads);

}  // namespace partita
