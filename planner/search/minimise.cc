#include "planner/search/minimise.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "planner/search/messages.h"
#include "planner/search/tally.h"

namespace partita {
namespace {

// These bound the work, and are counts rather than times so that a plan never depends on luck.
constexpr int kRounds = 10;
constexpr int kSweepsInARound = 12;
constexpr double kFreeWork = 1 << 23;      // What an exact elimination may take on any graph,
constexpr double kWorkForANode = 1 << 13;  // and what for each node besides.
constexpr double kFullTableEntries = 1 << 20;
// Message passing only approaches its limit, so it stops at a gap that no user could measure.
constexpr double kCloseEnough = 1 - 1e-5;
// It also stops after so many rounds that narrow the gap by less than this fraction of the cost.
constexpr int kIdleRounds = 2;
constexpr double kLeastProgress = 1e-3;

// For each use of a flow and each of its candidates, its share of the price of the layout it wants.
using Shares = std::vector<std::vector<double>>;

// Each layout is shared equally among the uses that could want it.
Shares EqualShares(const Flow& flow) {
  std::vector<int> users(flow.layouts.size());
  std::vector<size_t> last_user(flow.layouts.size(), SIZE_MAX);
  for (size_t u = 0; u < flow.uses.size(); ++u) {
    for (const int target : flow.targets[u]) {
      if (std::exchange(last_user[target], u) != u) ++users[target];
    }
  }
  Shares shares;
  for (const std::vector<int>& targets : flow.targets) {
    std::vector<double>& own = shares.emplace_back();
    for (const int target : targets) own.push_back(1.0 / users[target]);
  }
  return shares;
}

std::optional<Schedule> ExactSchedule(const std::vector<int>& sizes,
                                      const std::vector<Scope>& scopes) {
  Schedule schedule = ScheduleOf(sizes, scopes, kFreeWork / 2);
  const double most = kFreeWork + (kWorkForANode * static_cast<double>(schedule.order.size()));
  if (!schedule.given.empty() || schedule.work > most) return std::nullopt;
  return schedule;
}

}  // namespace

class Minimiser::Rounds {
 public:
  Rounds(const Minimiser& of, const Prices& prices, double to_beat)
      : of_(of), problem_(of.problem_), prices_(prices), to_beat_(to_beat) {
    for (const Scope& scope : of.scopes_) {
      const size_t rows = of.sizes_[scope[0]];
      const size_t columns = scope.size() == 1 ? 1 : of.sizes_[scope[1]];
      tables_.push_back({scope, std::vector<double>(rows * columns)});
    }
    for (const Flow& flow : problem_.flows()) shares_.push_back(EqualShares(flow));
    if (!of.schedule_.given.empty()) messages_.emplace(of.sizes_, of.scopes_);
  }

  Solution Run() && {
    for (int round = 0, idle = 0; round < kRounds && idle < kIdleRounds; ++round) {
      const double gap = best_.cost - best_.bound;
      const Choice choice = Solve();
      if (Proves(best_.bound, Enough())) return std::move(best_);
      const bool stalls = gap - (best_.cost - best_.bound) < kLeastProgress * best_.cost;
      idle = stalls && messages_ ? idle + 1 : 0;
      // Whole steps find the shares at once if there are such; shorter ones end an oscillation.
      MoveShares(choice, round < 2 ? 1 : 2.0 / (round + 1));
    }
    if (!messages_) SolveWithFullTables();
    return std::move(best_);
  }

 private:
  double Enough() const { return std::min(best_.cost, to_beat_) * (messages_ ? kCloseEnough : 1); }

  // Leaves out the flows that are `skipped`.
  void FillTables(const std::vector<bool>& skipped = {}) {
    for (CostTable& table : tables_) std::ranges::fill(table.costs, 0);
    for (size_t n = 0; n < problem_.size(); ++n) {
      for (int c = 0; c < of_.sizes_[n]; ++c)
        tables_[n].costs[c] = problem_.NodeCost(n, c, prices_);
    }
    for (size_t f = 0; f < shares_.size(); ++f) {
      if (!skipped.empty() && skipped[f]) continue;
      for (size_t u = 0; u < shares_[f].size(); ++u) AddUse(f, u);
    }
  }

  void AddUse(size_t f, size_t u) {
    const Edge& edge = of_.edges_[f][u];
    const double per_byte = prices_.bytes.empty() ? 0 : prices_.bytes[f];
    const size_t sources = edge.conversions->size() / shares_[f][u].size();
    const Conversion* conversion = edge.conversions->data();
    double* row = tables_[edge.table].costs.data();
    for (const double share : shares_[f][u]) {
      for (size_t s = 0; s < sources; ++s, ++conversion)
        row[s * edge.source_step] += share * (conversion->seconds + (per_byte * conversion->bytes));
      row += edge.use_step;
    }
  }

  // Returns the choice that is best for the tables, which the true cost may improve on.
  Choice Solve() {
    FillTables();
    Choice guess(problem_.size());
    if (messages_) {
      const double enough = to_beat_ > 0 ? Enough() : kNoCost;
      best_.bound = std::max(best_.bound, messages_->Raise(tables_, kSweepsInARound, enough));
      guess = messages_->Guess(tables_);
    }
    Minimum minimum = Eliminate(of_.sizes_, tables_, of_.schedule_, guess);
    if (!messages_) best_.bound = std::max(best_.bound, minimum.cost);
    Offer(minimum.assignment);
    return std::move(minimum.assignment);
  }

  void Offer(Choice choice) {
    double cost = problem_.Cost(choice, prices_);
    if (!Proves(best_.bound, cost)) {
      choice = Polished(problem_, prices_, choice);
      cost = problem_.Cost(choice, prices_);
    }
    if (cost < best_.cost) {
      best_.choice = std::move(choice);
      best_.cost = cost;
    }
  }

  CostTable FullTable(size_t flow) const {
    CostTable table = {NodesOf(problem_.flows()[flow])};
    Choice choice(problem_.size());
    for (size_t open = 1; open > 0;) {
      table.costs.push_back(problem_.FlowCost(flow, choice, prices_));
      for (open = table.scope.size(); open > 0; --open) {
        const size_t node = table.scope[open - 1];
        if (++choice[node] < of_.sizes_[node]) break;
        choice[node] = 0;
      }
    }
    return table;
  }

  // Each flow with several uses gets one table over all its nodes, unless that alone is too large.
  void SolveWithFullTables() {
    std::vector<Scope> scopes = of_.scopes_;
    std::vector<bool> full(shares_.size());
    double all_entries = 0;
    for (size_t f = 0; f < full.size(); ++f) {
      const Scope nodes = NodesOf(problem_.flows()[f]);
      double entries = 1;
      for (const size_t node : nodes) entries *= of_.sizes_[node];
      full[f] = shares_[f].size() > 1 && entries <= kFullTableEntries;
      if (!full[f]) continue;
      all_entries += entries;
      scopes.push_back(nodes);
    }
    if (all_entries == 0 || all_entries > kFullTableEntries) return;
    const std::optional<Schedule> schedule = ExactSchedule(of_.sizes_, scopes);
    if (!schedule) return;
    FillTables(full);
    for (size_t f = 0; f < full.size(); ++f) {
      if (full[f]) tables_.push_back(FullTable(f));
    }
    const Minimum minimum = Eliminate(of_.sizes_, tables_, *schedule, Choice(problem_.size()));
    best_.bound = std::max(best_.bound, minimum.cost);
    Offer(minimum.assignment);
  }

  void MoveShares(const Choice& choice, double step) {
    for (size_t f = 0; f < shares_.size(); ++f) {
      const Flow& flow = problem_.flows()[f];
      const auto chosen = [&](size_t u) { return flow.targets[u][choice[flow.uses[u].node]]; };
      std::vector<int> users(flow.layouts.size());
      for (size_t u = 0; u < flow.uses.size(); ++u) ++users[chosen(u)];
      for (size_t u = 0; u < flow.uses.size(); ++u) {
        for (size_t c = 0; c < flow.targets[u].size(); ++c) {
          const int target = flow.targets[u][c];
          if (users[target] == 0) continue;
          const double aim = target == chosen(u) ? 1.0 / users[target] : 0;
          shares_[f][u][c] += step * (aim - shares_[f][u][c]);
        }
      }
    }
  }

  const Minimiser& of_;
  const Problem& problem_;
  const Prices& prices_;
  double to_beat_;
  std::vector<CostTable> tables_;
  std::vector<Shares> shares_;  // For each flow.
  std::optional<MessagePassing> messages_;
  Solution best_;
};

Minimiser::Minimiser(const Problem& problem) : problem_(problem) {
  for (size_t node = 0; node < problem.size(); ++node) {
    sizes_.push_back(problem.candidates(node));
    scopes_.push_back({node});
  }
  std::map<std::pair<size_t, size_t>, size_t> pairs;
  for (size_t f = 0; f < problem.flows().size(); ++f) {
    const Flow& flow = problem.flows()[f];
    std::vector<Edge>& edges = edges_.emplace_back();
    for (const End& use : flow.uses) {
      const size_t source = flow.source ? flow.source->node : use.node;
      Edge& edge = edges.emplace_back(Edge{.conversions = &ConversionsOf(f, use)});
      if (source == use.node || sizes_[source] == 1 || sizes_[use.node] == 1) {
        edge.table = sizes_[source] == 1 ? use.node : source;
        continue;
      }
      const auto [entry, added] = pairs.try_emplace(std::minmax(source, use.node), scopes_.size());
      if (added) scopes_.push_back({entry->first.first, entry->first.second});
      edge.table = entry->second;
      if (source < use.node) edge.source_step = sizes_[use.node];
      if (source > use.node) edge.use_step = sizes_[source];
    }
  }
  std::optional<Schedule> exact = ExactSchedule(sizes_, scopes_);
  schedule_ = exact ? *std::move(exact) : ScheduleOf(sizes_, scopes_, 2 * kWorkForANode);
}

const std::vector<Conversion>& Minimiser::ConversionsOf(size_t flow, const End& use) {
  const std::optional<End>& source = problem_.flows()[flow].source;
  const bool own = !source || source->node == use.node;
  const LayoutIds none;
  const auto key =
      std::tie(problem_.flows()[flow].table, source ? *source->layouts : none, *use.layouts, own);
  if (const auto known = conversions_.find(key); known != conversions_.end()) return known->second;
  const auto entry = conversions_.try_emplace(key).first;
  for (size_t c = 0; c < use.layouts->size(); ++c) {
    const LayoutIds from = own ? LayoutIds{source ? (*source->layouts)[c] : 0} : *source->layouts;
    for (const int layout : from)
      entry->second.push_back(problem_.ConversionOf(flow, layout, (*use.layouts)[c]));
  }
  return entry->second;
}

Solution Minimiser::Minimise(const Prices& prices, double to_beat) const {
  return Rounds(*this, prices, to_beat).Run();
}

}  // namespace partita
