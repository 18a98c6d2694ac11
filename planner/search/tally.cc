#include "planner/search/tally.h"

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

}  // namespace partita
