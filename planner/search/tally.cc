#include "planner/search/tally.h"

#include <utility>

#include "planner/search/minimise.h"

namespace partita {

Tally::Tally(const Problem& problem, const Prices& prices)
    : problem_(problem), prices_(prices), choice_(problem.size(), kUndecided) {
  for (const Flow& flow : problem.flows()) users_.emplace_back(flow.layouts.size());
}

void Tally::Count(size_t node, int change) {
  if (choice_[node] == kUndecided) return;
  for (const auto& [f, use] : problem_.touches(node)) {
    if (use) users_[f][problem_.flows()[f].targets[*use][choice_[node]]] += change;
  }
}

void Tally::Set(size_t node, int candidate) {
  Count(node, -1);
  choice_[node] = candidate;
  Count(node, 1);
}

double Tally::CostOf(size_t node, int candidate) {
  double cost = problem_.NodeCost(node, candidate, prices_);
  choice_[node] = candidate;
  // A use pays if it is the first to want its layout, unless its node is the source too.
  for (const auto& [f, use] : problem_.touches(node)) {
    const Flow& flow = problem_.flows()[f];
    if (!use) continue;
    const int target = flow.targets[*use][candidate];
    if (users_[f][target]++ > 0) continue;
    if (flow.source && (flow.source->node == node || choice_[flow.source->node] == kUndecided))
      continue;
    const int from = flow.source ? flow.source->LayoutIn(choice_) : 0;
    cost += problem_.LayoutCost(f, from, flow.layouts[target], prices_);
  }
  // A source pays for every layout that is wanted.
  for (const auto& [f, use] : problem_.touches(node)) {
    const Flow& flow = problem_.flows()[f];
    if (use || !flow.source) continue;
    for (size_t target = 0; target < flow.layouts.size(); ++target) {
      if (users_[f][target] == 0) continue;
      cost += problem_.LayoutCost(f, flow.source->LayoutIn(choice_), flow.layouts[target], prices_);
    }
  }
  Set(node, kUndecided);
  return cost;
}

Choice Polished(const Problem& problem, const Prices& prices, const Choice& choice) {
  constexpr int kSweeps = 4;
  Tally tally(problem, prices);
  for (size_t node = 0; node < problem.size(); ++node) tally.Set(node, choice[node]);
  bool improved = true;
  for (int sweep = 0; sweep < kSweeps && std::exchange(improved, false); ++sweep) {
    for (size_t node = 0; node < problem.size(); ++node) {
      if (problem.candidates(node) == 1) continue;
      int best = tally.choice()[node];
      tally.Set(node, Tally::kUndecided);
      double least = tally.CostOf(node, best);
      for (int c = 0; c < problem.candidates(node); ++c) {
        const double cost = tally.CostOf(node, c);
        if (Proves(cost, least)) continue;
        best = c;
        least = cost;
        improved = true;
      }
      tally.Set(node, best);
    }
  }
  return tally.choice();
}

}  // namespace partita
