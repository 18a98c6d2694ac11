// Gathers and reductions in a logarithmic number of rounds, for small tensors in large groups.
//
// They follow Bruck and others (1997). Each member lines up all members' blocks, starting with its
// own. To gather, it fetches 1, 2, 4... further blocks from the member that is so many places
// ahead. A reduce-scatter runs the same rounds backwards, and adds where the gather copies. Any
// number of members will do, as many bytes move in all as when each sends to each, and the pairs
// are fixed.
#pragma once

#include <span>

#include "collectives/collectives.h"

namespace partita {

// `bytes` are those of all blocks together. A round costs a latency and saves some messages, so
// a few members do better to send to each other at once.
constexpr bool WorksByDoubling(int64_t members, int64_t bytes) {
  return members > 8 && bytes <= 32 << 10;
}

// As AllGather and ReduceScatter.
void GatherByDoubling(Communicator& comm, const Group& group, const View& mine,
                      std::span<const View> parts);
void ReduceByHalving(Communicator& comm, const Group& group, Reduction reduction,
                     std::span<const View> terms, const View& result);

}  // namespace partita
