// Which kernels run together, a tile at a time.
//
// A tile is a finer shard, so the sharding rules decide what is possible: a group's loops are the
// factors that all its members can be cut along without exchanging anything. A chain of pointwise
// operators keeps every loop. A reduction whose result is used again, as in a normalisation, costs
// the loop along its rows. One whose result leaves the group keeps that loop, and sums as it goes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace partita {

// Anything that reads and writes values: a node of the graph, or a step of the plan.
struct Task {
  const Node* node = nullptr;  // Null for a transfer or a copy.
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;
  int family = 0;        // Only tasks of one family are grouped, and those of family 0 never.
  bool barrier = false;  // No group has tasks on both sides of it.
};

// The member does not have the loop, and is computed again for each tile along it. That is how a
// large mask, which all heads of attention share, is never whole either. Its result never leaves
// the group.
inline constexpr size_t kNoFactor = SIZE_MAX;

struct TileLoop {
  int64_t blocks = 1;           // Tiles begin and end between so many equal blocks.
  std::vector<size_t> factors;  // For each member.
};

struct FusionGroup {
  std::vector<size_t> tasks;
  std::vector<TileLoop> loops;
};

// Every task is in one group, and the groups are in an order in which they can run. Without
// `whole_rows`, no group gives up a loop. The `results` are read after the last task.
std::vector<FusionGroup> GroupTasks(const Graph& graph, const std::vector<Task>& tasks,
                                    const std::vector<size_t>& results, bool whole_rows);

}  // namespace partita
