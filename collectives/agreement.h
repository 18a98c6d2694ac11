// Makes sure that ranks which each run the user's program are about to do the same thing.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "collectives/communicator.h"

namespace partita {

// One thing that must be the same on all ranks. If it is not, the message reads
// "<problem>: rank 0 <fact>, but rank 3 <its fact>; <advice>".
struct Claim {
  std::string problem;
  std::string fact;
  std::string advice;
};

// Collective. Returns if all ranks give the same `digest`, which takes log2(ranks) small messages.
// Otherwise every rank throws a runtime_error about the first of the `claims` that differs, and the
// ranks are still in step.
void Agree(Communicator& comm, uint64_t digest, const std::function<std::vector<Claim>()>& claims);

}  // namespace partita
