#include "planner/search/dead_ends.h"

#include <algorithm>
#include <limits>

namespace partita {
namespace {

// The least by which a table of two variables costs more with `value` than with `rival`.
double LeastExcess(const CostTable& table, size_t variable, int value, int rival,
                   const std::vector<int>& sizes, const Values& live) {
  const bool first = table.scope[0] == variable;
  const ptrdiff_t columns = sizes[table.scope[1]];
  const double* with_value = &table.costs[first ? value * columns : value];
  const double* with_rival = &table.costs[first ? rival * columns : rival];
  const ptrdiff_t step = first ? 1 : columns;
  double least = std::numeric_limits<double>::infinity();
  for (const int other : live[table.scope[first ? 1 : 0]])
    least = std::min(least, with_value[other * step] - with_rival[other * step]);
  return least;
}

}  // namespace

void DropDeadEnds(const std::vector<int>& sizes, const std::vector<CostTable>& tables,
                  Values& live) {
  constexpr double kRounding = 1e-9;
  std::vector<std::vector<const CostTable*>> tables_of(sizes.size());
  for (const CostTable& table : tables) {
    if (table.scope.size() > 2) return;
    for (const size_t v : table.scope) tables_of[v].push_back(&table);
  }
  std::vector<double> own;
  for (size_t v = 0; v < sizes.size(); ++v) {
    own.assign(sizes[v], 0);
    for (const CostTable* table : tables_of[v]) {
      for (size_t x = 0; table->scope.size() == 1 && x < own.size(); ++x) own[x] += table->costs[x];
    }
    const int rival = std::ranges::min(live[v], {}, [&](int x) { return own[x]; });
    std::erase_if(live[v], [&](int value) {
      double excess = own[value] - own[rival];
      for (const CostTable* table : tables_of[v]) {
        if (table->scope.size() == 2) excess += LeastExcess(*table, v, value, rival, sizes, live);
      }
      return excess > kRounding * own[rival];
    });
  }
}

}  // namespace partita
