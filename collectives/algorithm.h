// One record for each way of moving a tensor between layouts: what it costs, what memory it needs,
// and how it runs. The planner reads the first two and the engine the last, so they cannot disagree
// without it showing in one place.
#pragma once

#include <span>
#include <vector>

#include "collectives/collectives.h"
#include "tensor/layout.h"

namespace partita {

// The numbers are those of pb::Transfer::Kind.
enum class Pattern : uint8_t {
  kExchange,
  kAllGather,
  kAllReduce,
  kReduceScatter,
  kAllToAll,
  kPermute,
  kSlice,  // Every rank already has what it needs.
};

// One collective that takes a tensor from one layout to another. Ranks that differ only along the
// axes `group` carry it out together.
struct Hop {
  Pattern pattern;
  Layout from;
  Layout to;
  Axes group;
};

// What a hop asks of its busiest rank.
struct Effort {
  double bytes_received = 0;  // Or sent, if that is more.
  double bytes_handled = 0;   // Those that the rank itself copies or adds.
  double peers = 0;  // It exchanges a message with each, in each round. 0 if nothing moves.
  double rounds = 1;
  double latencies = 1;  // More where it works by doubling.
};

// One rank's side of a hop.
struct Collective {
  Group group;
  Reduction reduction;
  size_t target;  // For a permute: the member that gets this rank's shard.
  size_t source;  // And the member whose shard this rank gets.
  // For each member, the part of the input that it needs, and the part of the output that it has.
  std::vector<View> sends;
  std::vector<View> receives;
};

struct Algorithm {
  // Gathers and reductions can work host by host, and several can be merged into one.
  bool gathers_or_reduces = false;
  // Whether `run` uses the Collective's views for all members, or only those for this rank.
  bool uses_all_sends = true;
  bool uses_all_receives = true;

  Effort (*effort)(const TensorType& type, const Hop& hop) = nullptr;
  // Exactly what `rank` gets from other ranks.
  int64_t (*elements_received)(const Shape& shape, const Hop& hop, int rank) = nullptr;
  // The working memory that `run` needs on each rank. `by_hosts` is the Group's.
  int64_t (*scratch_elements)(const TensorType& type, const Hop& hop, bool by_hosts) = nullptr;
  void (*run)(Communicator& comm, const Collective& call, std::span<std::byte> scratch) = nullptr;
};

const Algorithm& AlgorithmOf(Pattern pattern);

inline int64_t ElementsReceived(const Shape& shape, const Hop& hop, int rank) {
  return AlgorithmOf(hop.pattern).elements_received(shape, hop, rank);
}

}  // namespace partita
