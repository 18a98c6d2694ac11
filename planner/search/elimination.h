// Minimises a sum of tables over discrete variables, by eliminating one variable after another.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace partita {

using Scope = std::vector<size_t>;  // Variables, in increasing order.

// A cost for each assignment of `scope`, row-major.
struct CostTable {
  Scope scope;
  std::vector<double> costs;
};

struct Minimum {
  std::vector<int> assignment;
  double cost = 0;
};

// The order in which to eliminate. It depends only on which variables share a table.
struct Schedule {
  std::vector<size_t> order;
  // The variables that are not in the order, and whose values must be given instead. Without them
  // the rest is narrow enough to solve exactly, which is known as cutset conditioning.
  std::vector<size_t> given;
  double work = 0;  // The assignments that all steps together look at.
};

// Variable i takes sizes[i] values. No step looks at more than `max_joint` assignments.
Schedule ScheduleOf(const std::vector<int>& sizes, const std::vector<Scope>& scopes,
                    double max_joint);

// The least sum among the assignments in which the given variables have their values in
// `assignment`. No cost is negative.
Minimum Eliminate(const std::vector<int>& sizes, const std::vector<CostTable>& tables,
                  const Schedule& schedule, std::vector<int> assignment);

}  // namespace partita
