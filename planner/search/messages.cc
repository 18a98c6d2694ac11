#include "planner/search/messages.h"

#include <algorithm>
#include <span>

namespace partita {
namespace {

// Takes the least of the costs off all of them, and returns it.
double LowerToZero(std::span<double> costs) {
  const double least = std::ranges::min(costs);
  for (double& cost : costs) cost -= least;
  return least;
}

}  // namespace

MessagePassing::MessagePassing(const std::vector<int>& sizes, const std::vector<Scope>& scopes)
    : sizes_(sizes), own_(sizes.size()), sides_(sizes.size()) {
  size_t end = 0;
  for (size_t t = 0; t < scopes.size(); ++t) {
    const size_t a = scopes[t].front();
    const size_t b = scopes[t].back();
    if (a == b) {
      own_[a].push_back(t);
      continue;
    }
    sides_[a].push_back({t, b, end, end + sizes[a]});
    sides_[b].push_back({t, a, end + sizes[a], end});
    end += sizes[a] + sizes[b];
  }
  messages_.resize(end);
}

std::vector<double>& MessagePassing::OwnCosts(const std::vector<CostTable>& tables,
                                              size_t variable) {
  std::vector<double>& costs = belief_;
  costs.assign(sizes_[variable], 0);
  for (const size_t t : own_[variable]) {
    for (size_t x = 0; x < costs.size(); ++x) costs[x] += tables[t].costs[x];
  }
  return costs;
}

// Sends a variable's messages to the later ones, or to the earlier ones. Returns what that took off
// the costs, which over a whole sweep sums to the bound.
double MessagePassing::Send(const std::vector<CostTable>& tables, size_t variable, bool forwards) {
  std::vector<double>& belief = OwnCosts(tables, variable);
  const size_t values = belief.size();
  size_t later = 0;
  for (const Side& side : sides_[variable]) {
    for (size_t x = 0; x < values; ++x) belief[x] += messages_[side.incoming + x];
    later += side.other > variable ? 1 : 0;
  }
  double taken = LowerToZero(belief);
  // The belief is shared equally among the chains that pass through the variable.
  const auto chains = static_cast<double>(std::max(later, sides_[variable].size() - later));
  offered_.resize(values);
  for (const Side& side : sides_[variable]) {
    if ((side.other > variable) != forwards) continue;
    for (size_t x = 0; x < values; ++x)
      offered_[x] = (belief[x] / chains) - messages_[side.incoming + x];
    const size_t others = sizes_[side.other];
    const std::span message(&messages_[side.outgoing], others);
    const double* costs = tables[side.table].costs.data();
    const size_t own_step = forwards ? others : 1;
    const size_t other_step = forwards ? 1 : values;
    // No cost is negative, so the best offer alone rules out many of the others.
    const size_t best = std::ranges::min_element(offered_) - offered_.begin();
    for (size_t y = 0; y < others; ++y)
      message[y] = offered_[best] + costs[(best * own_step) + (y * other_step)];
    const double highest = std::ranges::max(message);
    for (size_t x = 0; x < values; ++x, costs += own_step) {
      const double offer = offered_[x];
      if (offer >= highest) continue;
      for (size_t y = 0; y < others; ++y)
        message[y] = std::min(message[y], offer + costs[y * other_step]);
    }
    taken += LowerToZero(message);
  }
  return taken;
}

double MessagePassing::Raise(const std::vector<CostTable>& tables, int most_sweeps, double enough) {
  constexpr double kLeastGain = 1e-6;
  double bound = 0;
  for (int sweep = 0; sweep < most_sweeps && bound < enough; ++sweep) {
    for (size_t v = 0; v < sizes_.size(); ++v) Send(tables, v, /*forwards=*/true);
    const double before = bound;
    bound = 0;
    for (size_t v = sizes_.size(); v-- > 0;) bound += Send(tables, v, /*forwards=*/false);
    if (bound <= before * (1 + kLeastGain)) break;
  }
  return bound;
}

std::vector<int> MessagePassing::Guess(const std::vector<CostTable>& tables) {
  std::vector<int> assignment(sizes_.size());
  for (size_t v = 0; v < sizes_.size(); ++v) {
    std::vector<double>& costs = OwnCosts(tables, v);
    for (const Side& side : sides_[v]) {
      const double* row = side.other > v
                              ? &messages_[side.incoming]
                              : &tables[side.table].costs[assignment[side.other] * costs.size()];
      for (size_t x = 0; x < costs.size(); ++x) costs[x] += row[x];
    }
    assignment[v] = static_cast<int>(std::ranges::min_element(costs) - costs.begin());
  }
  return assignment;
}

}  // namespace partita
