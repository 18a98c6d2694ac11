// Minimises a sum of tables over discrete variables, by eliminating one variable after another.
#pragma once

#include <cstddef>
#include <vector>

namespace partita {

// A cost for each assignment of `scope`, row-major. The scope is in increasing order.
struct CostTable {
  std::vector<size_t> scope;
  std::vector<double> costs;
};

struct Minimum {
  std::vector<int> assignment;
  double bound = 0;  // No assignment costs less.
};

// Variable i takes sizes[i] values, and no cost is negative. The result is exact if no step has to
// look at more than `max_joint` assignments at once. Where one would, its tables are eliminated in
// several groups
// ("mini-buckets"), which gives a good assignment and a lower bound.
Minimum Eliminate(const std::vector<int>& sizes, std::vector<CostTable> tables, double max_joint);

}  // namespace partita
