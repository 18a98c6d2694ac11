// Bounds the least sum of tables that are too entangled to eliminate, and guesses its assignment.
//
// The method is sequential tree-reweighted message passing (TRW-S; Kolmogorov, 2006). Along each
// table of two variables, each tells the other what its values would cost it. A sweep takes time in
// proportion to the tables' entries, whatever the shape of the graph, and never lowers the bound.
#pragma once

#include <vector>

#include "planner/search/elimination.h"

namespace partita {

class MessagePassing {
 public:
  // No scope has more than two variables, and no cost is negative.
  MessagePassing(const std::vector<int>& sizes, const std::vector<Scope>& scopes);

  // Sweeps until the bound stops rising, or reaches `enough`, and returns it: no assignment costs
  // less. There is a table for each scope. A later call, with other costs, goes on from here.
  double Raise(const std::vector<CostTable>& tables, int most_sweeps, double enough);

  // Gives each variable in turn its best value, given those before it and the others' messages.
  std::vector<int> Guess(const std::vector<CostTable>& tables);

 private:
  // A table of two variables, as one of them sees it.
  struct Side {
    size_t table;
    size_t other;
    size_t incoming;  // Where in `messages_` the other's message begins.
    size_t outgoing;
  };

  std::vector<double>& OwnCosts(const std::vector<CostTable>& tables, size_t variable);
  double Send(const std::vector<CostTable>& tables, size_t variable, bool forwards);

  const std::vector<int>& sizes_;
  std::vector<std::vector<size_t>> own_;  // For each variable, the tables that have only it.
  std::vector<std::vector<Side>> sides_;
  std::vector<double> messages_;
  // Working memory.
  std::vector<double> belief_;
  std::vector<double> offered_;
};

}  // namespace partita
