// auto_parallel: the plan with the least predicted time that fits the memory limit.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "planner/search/minimise.h"

namespace partita {

struct SearchOptions {
  int ranks = 1;
  Machine machine;
  int64_t memory_limit = INT64_MAX;
  bool propagate = false;  // Spread from the pins, if there are any, instead of minimising.
  bool bounds = true;      // Under a limit, spend time on making gap() tight.
};

struct Found {
  std::vector<Placement> placements;
  double seconds = kNoCost;
  int64_t peak_bytes = INT64_MAX;
};

class Search {
 public:
  Search(const Graph& graph, const SearchOptions& options);

  // If nothing was found that fits, the plan with the least memory.
  const Found& best() const { return best_; }
  // How much longer the best plan takes than a lower bound for every plan of these candidates that
  // fits, as a fraction of that bound. 0 if it is proven best.
  double gap() const;
  const std::deque<Problem>& problems() const { return problems_; }
  const Axes& mesh() const { return problems_[best_mesh_].mesh(); }
  bool some_untried() const { return catalog_.candidates().some_untried(); }
  bool propagated() const { return propagate_; }
  bool limited() const { return limited_; }  // The fastest plan did not fit.

  // For each other candidate of a node, the plan that results if the node has to take it and all
  // other nodes are chosen again; and the best plan of each other mesh. The fastest come first.
  std::vector<Found> Alternatives(size_t node) const;

 private:
  class Fitting;

  std::vector<size_t> MeshesBy(double Solution::* key) const;
  Solution Choose(size_t mesh, const Prices& prices, double to_beat) const;
  Found Measure(size_t mesh, const Choice& choice) const;
  bool Fits(const Found& found) const { return found.peak_bytes <= options_.memory_limit; }
  bool Offer(size_t mesh, const Choice& choice, const Prices& prices);
  bool Better(const Found& a, const Found& b) const;
  void FindFastest();
  void FitInMemory();
  void Descend(size_t mesh, Choice choice, const Prices& prices);

  const Graph& graph_;
  SearchOptions options_;
  Catalog catalog_;
  std::deque<Problem> problems_;
  std::deque<Minimiser> minimisers_;
  std::vector<Solution> solutions_;  // For each mesh: the fastest choice, and the bound.
  bool propagate_;
  bool limited_ = false;
  Found best_;
  size_t best_mesh_ = 0;
  Prices best_prices_;
};

}  // namespace partita
