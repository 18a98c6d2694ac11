// Sharding propagation: layouts spread outward from the pins.
#pragma once

#include "planner/search/problem.h"

namespace partita {

// Each node takes a candidate that keeps the layouts of as many decided neighbours as possible, and
// among those the cheapest. Finer cuts spread first, so that a node between a cut tensor and a
// whole one continues the cut.
Choice Propagate(const Problem& problem, const Prices& prices);

}  // namespace partita
