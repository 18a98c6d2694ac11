// Minimises a sum of tables over discrete variables, by eliminating one variable after another.
#pragma once

#include <vector>

#include "planner/search/schedule.h"

namespace partita {

// A cost for each assignment of `scope`, row-major.
struct CostTable {
  Scope scope;
  std::vector<double> costs;
};

struct Minimum {
  std::vector<int> assignment;
  double cost = 0;
};

// The least sum among the assignments in which the given variables have their values in
// `assignment`. No cost is negative.
Minimum Eliminate(const std::vector<int>& sizes, const std::vector<CostTable>& tables,
                  const Schedule& schedule, const std::vector<int>& assignment);

}  // namespace partita
