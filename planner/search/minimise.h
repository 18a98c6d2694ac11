// Finds the choice with the least cost, and proves it or bounds how far off it may be.
//
// A value is converted once for each distinct layout, which ties all its consumers together and
// would make the elimination's tables huge. So each layout's price is shared out among the
// consumers that could want it. Any such shares give tables of two nodes each, and never charge
// more than the true cost, so the minimum is a lower bound. Each round then moves a layout's shares
// towards the consumers that chose it. Once only they hold shares, the bound meets the true cost,
// and the choice is proven best. If a gap remains and the graph is small, the full tables close it.
#pragma once

#include <limits>

#include "planner/search/problem.h"

namespace partita {

inline constexpr double kNoCost = std::numeric_limits<double>::infinity();

struct Solution {
  Choice choice;
  double cost = kNoCost;
  double bound = 0;  // No choice costs less.
};

// Whether a bound proves that nothing is cheaper than `cost`, rounding aside.
inline bool Proves(double bound, double cost) { return bound >= cost * (1 - 1e-9); }

// Gives up once the bound shows that nothing is cheaper than `to_beat`. With 0, does one round.
Solution Minimise(const Problem& problem, const Prices& prices = {}, double to_beat = kNoCost);

}  // namespace partita
