// How large a tile is.
#pragma once

#include "engine/tiles/nest.h"

namespace partita {

struct TileSize {
  Shape blocks;  // Of each loop, in every tile but perhaps its last.
  int threads = 1;
};

// Small enough for the cache, large enough for the kernels, and enough of them for the threads.
TileSize ChooseTileSize(const Nest& nest, int threads);

}  // namespace partita
