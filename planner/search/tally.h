// A choice that is made or changed one node at a time.
#pragma once

#include <vector>

#include "planner/search/problem.h"

namespace partita {

// It counts how many decided uses want each layout of each flow. So the price of a candidate takes
// no longer to find for a weight that a thousand nodes share than for one with a single reader.
class Tally {
 public:
  static constexpr int kUndecided = -1;

  Tally(const Problem& problem, const Prices& prices);

  const Choice& choice() const { return choice_; }
  void Set(size_t node, int candidate);

  // What an undecided node would add to the cost of the decided ones, with this candidate.
  double CostOf(size_t node, int candidate);

 private:
  // Adds `change` to the counts of the node's uses.
  void Count(size_t node, int change);

  const Problem& problem_;
  const Prices& prices_;
  Choice choice_;
  std::vector<std::vector<int>> users_;  // For each flow and target.
};

// Changes one node at a time while that lowers the cost.
Choice Polished(const Problem& problem, const Prices& prices, const Choice& choice);

}  // namespace partita
