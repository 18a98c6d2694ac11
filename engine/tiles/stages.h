// What runs on one tile, and where its inner values lie meanwhile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "engine/tiles/nest.h"

namespace partita {

// A stage is what one kernel call computes on a tile. It is a single member, or a chain of them,
// or all the members between two products, which are cut into smaller tiles for the
// first-level cache.
struct Stage {
  size_t first_member = 0;
  size_t members = 0;
  size_t first_use = 0;  // Among the uses of all members.
  size_t uses = 0;

  size_t last_member() const { return first_member + members - 1; }
};

struct Staging {
  std::vector<Stage> stages;
  std::map<int, int> slots;  // For each inner value that is not one stage's own.
  int slot_count = 0;
};

std::vector<Stage> StagesOf(const Nest& nest);

Staging StagingOf(const Nest& nest);

// The kernel takes a pointer for each of the stage's uses.
Kernel MakeStageKernel(const Nest& tile, const Staging& staging, const Stage& stage);

}  // namespace partita
