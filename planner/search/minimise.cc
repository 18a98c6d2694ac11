#include "planner/search/minimise.h"

#include <algorithm>
#include <utility>

#include "planner/search/elimination.h"

namespace partita {
namespace {

constexpr int kRounds = 10;
// These bound the work, and are counts rather than times so that a plan never depends on luck.
constexpr double kMaxJoint = 1 << 24;
constexpr double kMinJoint = 1 << 18;
constexpr double kJointBudget = 1 << 28;
constexpr double kFullTableBudget = 1 << 22;

// For each use of a flow, its share of each layout's price.
using Shares = std::vector<std::vector<double>>;

// Scales each layout's shares to a sum of 1.
void Normalise(Shares& shares) {
  for (size_t layout = 0; layout < shares[0].size(); ++layout) {
    double sum = 0;
    for (const std::vector<double>& use : shares) sum += use[layout];
    if (sum == 0) continue;
    for (std::vector<double>& use : shares) use[layout] /= sum;
  }
}

class Minimiser {
 public:
  Minimiser(const Problem& problem, const Prices& prices)
      : problem_(problem), prices_(prices), shares_(problem.flows().size()) {
    for (size_t node = 0; node < problem.size(); ++node) sizes_.push_back(problem.candidates(node));
    for (size_t f = 0; f < shares_.size(); ++f) {
      const Flow& flow = problem.flows()[f];
      if (flow.uses.size() == 1 || IsFree(flow)) continue;
      for (const End& use : flow.uses) {
        std::vector<double>& shares = shares_[f].emplace_back(flow.table->size());
        for (const int layout : *use.layouts) shares[layout] = 1;
      }
      Normalise(shares_[f]);
    }
  }

  Solution Run(double to_beat) {
    const auto done = [&] { return Proves(best_.bound, std::min(best_.cost, to_beat)); };
    for (int round = 0; round < kRounds; ++round) {
      const Choice choice = Solve(/*full_tables=*/false);
      if (done()) return best_;
      // Whole steps find the shares at once if there are such; shorter ones end an oscillation.
      MoveShares(choice, round < 2 ? 1 : 2.0 / (round + 1));
    }
    double entries = 0;
    for (size_t f = 0; f < shares_.size(); ++f) entries += FullTableEntries(f);
    if (entries > 0 && entries <= kFullTableBudget) Solve(/*full_tables=*/true);
    return best_;
  }

 private:
  bool IsFree(const Flow& flow) const { return !flow.source && prices_.bytes.empty(); }

  // 0 for a flow that needs no full table, or whose table would be too large by itself.
  double FullTableEntries(size_t flow) const {
    if (shares_[flow].empty()) return 0;
    double entries = 1;
    for (const size_t node : NodesOf(problem_.flows()[flow])) entries *= sizes_[node];
    return entries <= kFullTableBudget ? entries : 0;
  }

  template <typename Cost>
  CostTable Tabulate(const std::vector<size_t>& scope, Choice& choice, Cost cost) const {
    CostTable table = {scope};
    for (size_t open = 1; open > 0;) {
      table.costs.push_back(cost());
      for (open = scope.size(); open > 0; --open) {
        const size_t node = scope[open - 1];
        if (++choice[node] < sizes_[node]) break;
        choice[node] = 0;
      }
    }
    return table;
  }

  std::vector<CostTable> Tables(bool full_tables) const {
    std::vector<CostTable> tables;
    Choice choice(problem_.size());
    for (size_t n = 0; n < problem_.size(); ++n) {
      tables.push_back(
          Tabulate({n}, choice, [&] { return problem_.NodeCost(n, choice[n], prices_); }));
    }
    for (size_t f = 0; f < shares_.size(); ++f) {
      const Flow& flow = problem_.flows()[f];
      if (IsFree(flow)) continue;
      if (full_tables && FullTableEntries(f) > 0) {
        tables.push_back(
            Tabulate(NodesOf(flow), choice, [&] { return problem_.FlowCost(f, choice, prices_); }));
        continue;
      }
      for (size_t u = 0; u < flow.uses.size(); ++u) {
        const End& use = flow.uses[u];
        const End source = flow.source.value_or(use);
        tables.push_back(Tabulate(NodesOf({.source = source, .uses = {use}}), choice, [&] {
          const int to = use.LayoutIn(choice);
          return (shares_[f].empty() ? 1 : shares_[f][u][to]) *
                 problem_.LayoutCost(f, source.LayoutIn(choice), to, prices_);
        }));
      }
    }
    return tables;
  }

  // Returns the choice that is best for the tables, which the true cost may improve on.
  Choice Solve(bool full_tables) {
    const double max_joint =
        std::clamp(kJointBudget / static_cast<double>(problem_.size()), kMinJoint, kMaxJoint);
    Minimum minimum = Eliminate(sizes_, Tables(full_tables), max_joint);
    best_.bound = std::max(best_.bound, minimum.bound);
    Choice choice = minimum.assignment;
    if (!Proves(best_.bound, problem_.Cost(choice, prices_))) Polish(choice);
    if (const double cost = problem_.Cost(choice, prices_); cost < best_.cost) {
      best_.choice = std::move(choice);
      best_.cost = cost;
    }
    return std::move(minimum.assignment);
  }

  // Changes one node at a time while that lowers the true cost.
  void Polish(Choice& choice) const {
    constexpr int kSweeps = 4;
    bool improved = true;
    for (int sweep = 0; sweep < kSweeps && std::exchange(improved, false); ++sweep) {
      for (size_t node = 0; node < problem_.size(); ++node) {
        int best = choice[node];
        double least = problem_.LocalCost(node, choice, prices_);
        for (choice[node] = 0; choice[node] < sizes_[node]; ++choice[node]) {
          const double cost = problem_.LocalCost(node, choice, prices_);
          if (Proves(cost, least)) continue;
          best = choice[node];
          least = cost;
          improved = true;
        }
        choice[node] = best;
      }
    }
  }

  void MoveShares(const Choice& choice, double step) {
    for (size_t f = 0; f < shares_.size(); ++f) {
      if (shares_[f].empty()) continue;
      const std::vector<End>& uses = problem_.flows()[f].uses;
      std::vector<int> users(shares_[f][0].size());
      for (const End& use : uses) ++users[use.LayoutIn(choice)];
      for (size_t u = 0; u < uses.size(); ++u) {
        std::vector<double>& shares = shares_[f][u];
        const int chosen = uses[u].LayoutIn(choice);
        for (int layout = 0; layout < std::ssize(users); ++layout) {
          if (users[layout] == 0) continue;
          const double target = layout == chosen ? 1.0 / users[layout] : 0;
          shares[layout] += step * (target - shares[layout]);
        }
      }
    }
  }

  const Problem& problem_;
  const Prices& prices_;
  std::vector<int> sizes_;
  std::vector<Shares> shares_;  // For each flow; empty if there is nothing to share.
  Solution best_;
};

}  // namespace

Solution Minimise(const Problem& problem, const Prices& prices, double to_beat) {
  return Minimiser(problem, prices).Run(to_beat);
}

}  // namespace partita
