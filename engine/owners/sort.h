// A sort along an axis that is cut. Each member sorts what it has, the members find the keys at
// which their shards of the result begin, and each entry moves once, straight to its shard. Equal
// keys are shared out in the order of the members, so the sort is stable and no member gets more
// than its share.
#pragma once

#include <span>

#include "collectives/collectives.h"
#include "engine/kernels/kernel.h"

namespace partita {

// `starts` has where each member's shard begins along the axis.
Kernel MakeSharedSort(Communicator& comm, const Group& group, const KernelSpec& spec, Shape starts);

// An all-reduce in place.
void ReduceWords(Communicator& comm, const Group& group, Reduction reduction,
                 std::span<uint64_t> words);

}  // namespace partita
