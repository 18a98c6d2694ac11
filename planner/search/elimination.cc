#include "planner/search/elimination.h"

#include <algorithm>
#include <deque>
#include <iterator>
#include <limits>
#include <set>
#include <utility>

namespace partita {
namespace {

// The variable with the smallest joint table goes next. Its neighbours then all share a table.
class Scheduler {
 public:
  Scheduler(const std::vector<int>& sizes, const std::vector<Scope>& scopes, double max_joint)
      : sizes_(sizes), max_joint_(max_joint), neighbours_(sizes.size()), joint_(sizes.size()) {
    for (const Scope& scope : scopes) Connect(scope);
    for (size_t v = 0; v < sizes.size(); ++v) {
      if (sizes[v] > 1) queue_.emplace(joint_[v] = Joint(v), v);
    }
  }

  Schedule Run() && {
    Schedule schedule;
    while (!queue_.empty()) {
      auto [joint, v] = *queue_.begin();
      const bool fits = joint <= max_joint_;
      if (!fits) v = Busiest(v);
      (fits ? schedule.order : schedule.given).push_back(v);
      schedule.work += fits ? joint : 0;
      queue_.erase({joint_[v], v});
      const Scope others(neighbours_[v].begin(), neighbours_[v].end());
      for (const size_t other : others) neighbours_[other].erase(v);
      if (fits) Connect(others);
      for (const size_t other : others) {
        queue_.erase({joint_[other], other});
        queue_.emplace(joint_[other] = Joint(other), other);
      }
    }
    return schedule;
  }

 private:
  void Connect(const Scope& scope) {
    for (const size_t a : scope) {
      for (const size_t b : scope) {
        if (a != b && sizes_[a] > 1 && sizes_[b] > 1) neighbours_[a].insert(b);
      }
    }
  }

  // Far past the limit, all are alike.
  double Joint(size_t variable) const {
    double joint = sizes_[variable];
    for (const size_t other : neighbours_[variable]) {
      joint *= sizes_[other];
      if (joint > max_joint_ * max_joint_) return max_joint_ * max_joint_;
    }
    return joint;
  }

  // Of a variable and its neighbours, the one that has most neighbours.
  size_t Busiest(size_t variable) const {
    size_t busiest = variable;
    for (const size_t other : neighbours_[variable]) {
      if (neighbours_[other].size() > neighbours_[busiest].size()) busiest = other;
    }
    return busiest;
  }

  const std::vector<int>& sizes_;
  double max_joint_;
  std::vector<std::set<size_t>> neighbours_;
  std::vector<double> joint_;
  std::set<std::pair<double, size_t>> queue_;
};

// Bucket elimination. Each table waits in the bucket of the first of its variables to go.
class Eliminator {
 public:
  Eliminator(const std::vector<int>& sizes, const Schedule& schedule, std::vector<int> assignment)
      : sizes_(sizes),
        order_(schedule.order),
        assignment_(std::move(assignment)),
        turns_(sizes.size(), kNever),
        buckets_(order_.size()) {
    for (size_t turn = 0; turn < order_.size(); ++turn) turns_[order_[turn]] = turn;
    for (const size_t v : order_) assignment_[v] = 0;
  }

  Minimum Run(const std::vector<CostTable>& tables) && {
    for (const CostTable& table : tables) Add(table);
    for (size_t turn = 0; turn < order_.size(); ++turn) Add(made_.emplace_back(MinimiseOut(turn)));
    for (size_t turn = order_.size(); turn-- > 0;) assignment_[order_[turn]] = BestValue(turn);
    return {std::move(assignment_), constant_};
  }

 private:
  static constexpr size_t kNever = SIZE_MAX;

  void Add(const CostTable& table) {
    size_t turn = kNever;
    for (const size_t v : table.scope) turn = std::min(turn, turns_[v]);
    if (turn == kNever) {
      constant_ += *Entry(table);
    } else {
      buckets_[turn].push_back(&table);
    }
  }

  // For the assignment so far, in which the open variables are 0.
  const double* Entry(const CostTable& table) const {
    size_t index = 0;
    for (const size_t v : table.scope) index = (index * sizes_[v]) + assignment_[v];
    return &table.costs[index];
  }

  ptrdiff_t StrideOf(const CostTable& table, size_t variable) const {
    ptrdiff_t stride = 1;
    for (size_t i = table.scope.size(); i-- > 0; stride *= sizes_[table.scope[i]]) {
      if (table.scope[i] == variable) return stride;
    }
    return 0;
  }

  // The open variables, other than the one whose turn it is, in the tables of its bucket.
  Scope NeighboursAt(size_t turn) const {
    Scope scope;
    for (const CostTable* table : buckets_[turn]) {
      std::ranges::copy_if(table->scope, std::back_inserter(scope),
                           [&](size_t v) { return turns_[v] > turn && turns_[v] != kNever; });
    }
    std::ranges::sort(scope);
    scope.erase(std::unique(scope.begin(), scope.end()), scope.end());
    return scope;
  }

  // For each assignment of its neighbours, the least sum of a bucket over its variable's values.
  CostTable MinimiseOut(size_t turn) const {
    struct Cursor {
      const double* at;
      ptrdiff_t step;
      std::vector<ptrdiff_t> strides;
    };
    const int values = sizes_[order_[turn]];
    CostTable result = {NeighboursAt(turn)};
    const Scope& scope = result.scope;
    std::vector<double> own(values);
    std::vector<Cursor> cursors;
    for (const CostTable* table : buckets_[turn]) {
      Cursor cursor = {Entry(*table), StrideOf(*table, order_[turn])};
      for (const size_t v : scope) cursor.strides.push_back(StrideOf(*table, v));
      if (std::ranges::count(cursor.strides, 0) < std::ssize(scope)) {
        cursors.push_back(std::move(cursor));
      } else {
        for (int x = 0; x < values; ++x) own[x] += cursor.at[x * cursor.step];
      }
    }
    size_t entries = 1;
    for (const size_t v : scope) entries *= sizes_[v];
    result.costs.resize(entries);
    std::vector<int> index(scope.size());
    std::vector<double> sums(values);
    for (double& least : result.costs) {
      const double* so_far = own.data();
      for (const Cursor& cursor : cursors) {
        for (int x = 0; x < values; ++x) sums[x] = so_far[x] + cursor.at[x * cursor.step];
        so_far = sums.data();
      }
      least = so_far[0];
      for (int x = 1; x < values; ++x) least = std::min(least, so_far[x]);
      for (size_t i = scope.size(); i-- > 0;) {
        const bool wraps = ++index[i] == sizes_[scope[i]];
        const ptrdiff_t move = wraps ? 1 - index[i] : 1;
        for (Cursor& cursor : cursors) cursor.at += move * cursor.strides[i];
        if (!wraps) break;
        index[i] = 0;
      }
    }
    return result;
  }

  // Values that differ only by rounding are a tie, which the first wins.
  int BestValue(size_t turn) const {
    constexpr double kRounding = 8 * std::numeric_limits<double>::epsilon();
    std::vector<double> sums(sizes_[order_[turn]]);
    for (const CostTable* table : buckets_[turn]) {
      const double* start = Entry(*table);
      const ptrdiff_t step = StrideOf(*table, order_[turn]);
      for (ptrdiff_t x = 0; x < std::ssize(sums); ++x) sums[x] += start[x * step];
    }
    const double enough = std::ranges::min(sums) * (1 + kRounding);
    return static_cast<int>(std::ranges::find_if(sums, [&](double sum) { return sum <= enough; }) -
                            sums.begin());
  }

  const std::vector<int>& sizes_;
  const std::vector<size_t>& order_;
  std::vector<int> assignment_;
  std::vector<size_t> turns_;  // For each variable, its place in the order.
  std::vector<std::vector<const CostTable*>> buckets_;
  std::deque<CostTable> made_;
  double constant_ = 0;
};

}  // namespace

Schedule ScheduleOf(const std::vector<int>& sizes, const std::vector<Scope>& scopes,
                    double max_joint) {
  return Scheduler(sizes, scopes, max_joint).Run();
}

Minimum Eliminate(const std::vector<int>& sizes, const std::vector<CostTable>& tables,
                  const Schedule& schedule, std::vector<int> assignment) {
  return Eliminator(sizes, schedule, std::move(assignment)).Run(tables);
}

}  // namespace partita
