// Finds the choice with the least cost, and proves it or bounds how far off it may be.
//
// A value is converted once for each distinct layout, which ties all its consumers together and
// would make the elimination's tables huge. So each layout's price is shared out among the
// consumers that could want it. Any such shares give tables of two nodes each, and never charge
// more than the true cost, so the minimum is a lower bound. Each round then moves a layout's shares
// towards the consumers that chose it. Once only they hold shares, the bound meets the true cost,
// and the choice is proven best. If a gap remains and the graph is small, the full tables close it.
//
// The tables are minimised exactly, by variable elimination, if that takes no more than a fixed
// amount of work for each node. Otherwise message passing gives the bound, and decides the few
// nodes that entangle the graph; elimination then chooses the others to suit those.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <tuple>

#include "planner/search/elimination.h"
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

// Works out once what does not depend on the prices.
class Minimiser {
 public:
  explicit Minimiser(const Problem& problem);

  // Gives up once the bound shows that nothing is cheaper than `to_beat`. With 0, does one round.
  Solution Minimise(const Prices& prices = {}, double to_beat = kNoCost) const;

 private:
  class Rounds;

  // One use of a flow, and where its prices go in a table.
  struct Edge {
    // For each candidate of the use's node and, if another node is the source, each of that one's.
    const std::vector<Conversion>* conversions = nullptr;
    size_t table = 0;
    size_t use_step = 1;
    size_t source_step = 1;
  };

  const std::vector<Conversion>& ConversionsOf(size_t flow, const End& use);

  const Problem& problem_;
  std::vector<int> sizes_;
  std::vector<Scope> scopes_;             // A table for each node, and then those for pairs.
  std::vector<std::vector<Edge>> edges_;  // For each flow and use.
  // Edges between the same layouts share these.
  std::map<std::tuple<LayoutTable*, LayoutIds, LayoutIds, bool>, std::vector<Conversion>,
           std::less<>>
      conversions_;
  Schedule schedule_;
};

}  // namespace partita
