// What must be the same on all processes that run a graph, said so that a difference can be shown.
#pragma once

#include <span>
#include <vector>

#include "collectives/agreement.h"
#include "launch/runtime/draft.h"
#include "planner/options.h"

namespace partita {

// The inputs' types, the settings, the nodes, the constants and the pins.
std::vector<Claim> GraphClaims(const Draft& draft, const PlanOptions& options);

// The inputs' values.
std::vector<Claim> InputClaims(const Draft& draft, std::span<const GlobalTensor> inputs);

uint64_t DigestOf(const std::vector<Claim>& claims);

}  // namespace partita
