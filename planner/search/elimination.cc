#include "planner/search/elimination.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <set>
#include <utility>

namespace partita {
namespace {

using Scope = std::vector<size_t>;

Scope Union(const Scope& a, const Scope& b) {
  Scope both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

class Eliminator {
 public:
  Eliminator(const std::vector<int>& sizes, double max_joint)
      : sizes_(sizes), max_joint_(max_joint), waiting_(sizes.size()), effort_(sizes.size()) {}

  Minimum Run(std::vector<CostTable> tables) {
    for (CostTable& table : tables) Add(std::move(table));
    for (size_t v = 0; v < sizes_.size(); ++v) queue_.emplace(effort_[v] = Effort(v), v);
    std::vector<size_t> order;
    while (!queue_.empty()) {
      order.push_back(queue_.extract(queue_.begin()).value().second);
      EliminateVariable(order.back());
    }
    std::vector<int> assignment(sizes_.size());
    for (size_t i = order.size(); i-- > 0;) assignment[order[i]] = BestValue(order[i], assignment);
    return {assignment, constant_};
  }

 private:
  void Add(CostTable table) {
    std::erase_if(table.scope, [&](size_t v) { return sizes_[v] == 1; });
    if (table.scope.empty()) {
      constant_ += table.costs[0];
      return;
    }
    for (const size_t v : table.scope) waiting_[v].insert(tables_.size());
    tables_.push_back(std::move(table));
  }

  double Joint(const Scope& scope) const {
    double joint = 1;
    for (const size_t v : scope) joint *= sizes_[v];
    return joint;
  }

  // The variable with the smallest joint table goes next. Far past the limit, all are alike.
  double Effort(size_t variable) const {
    Scope scope;
    for (const size_t t : waiting_[variable]) {
      scope = Union(scope, tables_[t].scope);
      if (Joint(scope) > max_joint_ * max_joint_) return max_joint_ * max_joint_;
    }
    return Joint(scope);
  }

  // The variable's tables stay in `waiting_`, for BestValue.
  void EliminateVariable(size_t variable) {
    std::vector<std::pair<Scope, std::vector<size_t>>> groups;
    Scope neighbours;
    for (const size_t t : waiting_[variable]) {
      const Scope& scope = tables_[t].scope;
      for (const size_t other : scope) {
        if (other != variable) waiting_[other].erase(t);
      }
      neighbours = Union(neighbours, scope);
      auto group = std::ranges::find_if(groups, [&](const auto& candidate) {
        return Joint(Union(candidate.first, scope)) <= max_joint_;
      });
      if (group == groups.end()) group = groups.emplace(groups.end());
      group->first = Union(group->first, scope);
      group->second.push_back(t);
    }
    for (auto& [scope, members] : groups) {
      std::erase(scope, variable);
      Add(MinimiseOut(variable, scope, members));
    }
    for (const size_t v : neighbours) {
      if (queue_.erase({effort_[v], v}) > 0) queue_.emplace(effort_[v] = Effort(v), v);
    }
  }

  size_t StrideOf(const CostTable& table, size_t variable) const {
    size_t stride = 1;
    for (size_t i = table.scope.size(); i-- > 0; stride *= sizes_[table.scope[i]]) {
      if (table.scope[i] == variable) return stride;
    }
    return 0;
  }

  // For each assignment of `scope`, the least sum of the tables over the values of `variable`.
  CostTable MinimiseOut(size_t variable, const Scope& scope,
                        const std::vector<size_t>& members) const {
    struct Cursor {
      const double* at;
      size_t step;
      std::vector<size_t> strides;
    };
    const int values = sizes_[variable];
    std::vector<double> own(values);
    std::vector<Cursor> cursors;
    for (const size_t t : members) {
      const CostTable& table = tables_[t];
      if (table.scope.size() == 1) {
        for (int x = 0; x < values; ++x) own[x] += table.costs[x];
        continue;
      }
      Cursor& cursor = cursors.emplace_back(Cursor{table.costs.data(), StrideOf(table, variable)});
      for (const size_t v : scope) cursor.strides.push_back(StrideOf(table, v));
    }
    CostTable result = {scope, std::vector<double>(static_cast<size_t>(Joint(scope)))};
    std::vector<int> index(scope.size());
    std::vector<double> sums(values);
    for (double& least : result.costs) {
      const double* so_far = own.data();
      for (const Cursor& cursor : cursors) {
        for (int x = 0; x < values; ++x) sums[x] = so_far[x] + cursor.at[x * cursor.step];
        so_far = sums.data();
      }
      least = *std::min_element(so_far, so_far + values);
      for (size_t i = scope.size(); i-- > 0;) {
        const bool wraps = ++index[i] == sizes_[scope[i]];
        const ptrdiff_t move = wraps ? 1 - index[i] : 1;
        for (Cursor& cursor : cursors)
          cursor.at += move * static_cast<ptrdiff_t>(cursor.strides[i]);
        if (!wraps) break;
        index[i] = 0;
      }
    }
    return result;
  }

  // Values that differ only by rounding are a tie, which the first wins.
  int BestValue(size_t variable, const std::vector<int>& assignment) const {
    constexpr double kRounding = 8 * std::numeric_limits<double>::epsilon();
    std::vector<double> sums(sizes_[variable]);
    for (const size_t t : waiting_[variable]) {
      const CostTable& table = tables_[t];
      size_t start = 0;
      for (const size_t v : table.scope)
        start = (start * sizes_[v]) + (v == variable ? 0 : assignment[v]);
      const size_t step = StrideOf(table, variable);
      for (size_t x = 0; x < sums.size(); ++x) sums[x] += table.costs[start + (x * step)];
    }
    const double enough = std::ranges::min(sums) * (1 + kRounding);
    return static_cast<int>(std::ranges::find_if(sums, [&](double sum) { return sum <= enough; }) -
                            sums.begin());
  }

  const std::vector<int>& sizes_;
  double max_joint_;
  std::vector<CostTable> tables_;
  std::vector<std::set<size_t>> waiting_;  // The tables of each variable that are not yet summed.
  std::vector<double> effort_;
  std::set<std::pair<double, size_t>> queue_;
  double constant_ = 0;
};

}  // namespace

Minimum Eliminate(const std::vector<int>& sizes, std::vector<CostTable> tables, double max_joint) {
  return Eliminator(sizes, max_joint).Run(std::move(tables));
}

}  // namespace partita
