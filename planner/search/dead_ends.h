// Rules out values before elimination, whose work grows with the product of their numbers.
#pragma once

#include <vector>

#include "planner/search/elimination.h"

namespace partita {

using Values = std::vector<std::vector<int>>;  // For each variable, some of its values, in order.

// Dead-end elimination, by Goldstein's criterion: a value goes if the one that is cheapest by
// itself costs less whatever values the neighbours take. No least sum is lost.
void DropDeadEnds(const std::vector<int>& sizes, const std::vector<CostTable>& tables,
                  Values& live);

}  // namespace partita
