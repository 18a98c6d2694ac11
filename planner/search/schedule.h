// The order in which to eliminate the variables of a sum of tables.
#pragma once

#include <cstddef>
#include <vector>

namespace partita {

using Scope = std::vector<size_t>;  // Variables, in increasing order.

// It depends only on which variables share a table.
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

}  // namespace partita
