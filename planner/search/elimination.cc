#include "planner/search/elimination.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>
#include <ranges>
#include <span>
#include <tuple>
#include <utility>

#include "planner/search/dead_ends.h"

namespace partita {
namespace {

// In these tables, variables are named by their turns to be eliminated. So the one that goes first
// is outermost, and the one that goes last is consecutive in memory.
using Bucket = std::vector<CostTable>;

// Bucket elimination. Each table waits in the bucket of the first of its variables to go.
class Eliminator {
 public:
  // A variable that has one live value is fixed.
  Eliminator(const std::vector<int>& sizes, const Schedule& schedule, Values live)
      : all_sizes_(sizes), live_(std::move(live)), turns_(sizes.size(), kNever) {
    for (const size_t v : schedule.order) {
      if (live_[v].size() == 1) continue;
      turns_[v] = sizes_.size();
      sizes_.push_back(static_cast<int>(live_[v].size()));
    }
    buckets_.resize(sizes_.size());
    chosen_.resize(sizes_.size());
  }

  Minimum Run(const std::vector<CostTable>& tables) && {
    for (const CostTable& table : tables) Add(InTurns(table));
    for (size_t turn = 0; turn < sizes_.size(); ++turn) Add(MinimiseOut(turn));
    for (size_t turn = sizes_.size(); turn-- > 0;) chosen_[turn] = BestValue(turn);
    Minimum minimum = {{}, constant_};
    for (size_t v = 0; v < turns_.size(); ++v)
      minimum.assignment.push_back(live_[v][turns_[v] == kNever ? 0 : chosen_[turns_[v]]]);
    return minimum;
  }

 private:
  static constexpr size_t kNever = SIZE_MAX;
  static constexpr double kEndless = std::numeric_limits<double>::infinity();

  // A place in a table that follows the assignments of some scope, one after another.
  struct Cursor {
    const double* at;
    std::vector<ptrdiff_t> strides;
    ptrdiff_t step = 0;  // From one value of the variable that is eliminated to the next.
  };

  size_t Entries(std::span<const size_t> scope) const {
    size_t entries = 1;
    for (const size_t turn : scope) entries *= sizes_[turn];
    return entries;
  }

  void Advance(const Scope& scope, std::vector<int>& index, std::span<Cursor> cursors) const {
    for (size_t i = index.size(); i-- > 0;) {
      const bool wraps = ++index[i] == sizes_[scope[i]];
      const ptrdiff_t move = wraps ? 1 - index[i] : 1;
      for (Cursor& cursor : cursors) cursor.at += move * cursor.strides[i];
      if (!wraps) return;
      index[i] = 0;
    }
  }

  // The entries for the live values, with the variables in the order of their turns.
  CostTable InTurns(const CostTable& table) const {
    const double* start = table.costs.data();
    std::vector<std::tuple<size_t, size_t, ptrdiff_t>> open;  // Turn, variable and stride.
    ptrdiff_t stride = 1;
    for (const size_t v : std::views::reverse(table.scope)) {
      if (turns_[v] == kNever) start += live_[v][0] * stride;
      if (turns_[v] != kNever) open.emplace_back(turns_[v], v, stride);
      stride *= all_sizes_[v];
    }
    if (open.empty()) return {{}, {*start}};
    std::ranges::sort(open);
    CostTable ordered;
    for (const auto& [turn, v, step] : open) ordered.scope.push_back(turn);
    ordered.costs.resize(Entries(ordered.scope));
    double* next = ordered.costs.data();
    const auto copy = [&](const auto& self, size_t level, const double* from) -> void {
      const auto& [turn, v, step] = open[level];
      if (level + 1 == open.size()) {
        for (const int x : live_[v]) *next++ = from[x * step];
      } else {
        for (const int x : live_[v]) self(self, level + 1, from + (x * step));
      }
    };
    copy(copy, 0, start);
    return ordered;
  }

  // Tables with one scope are summed at once.
  void Add(CostTable table) {
    if (table.scope.empty()) {
      constant_ += table.costs[0];
      return;
    }
    Bucket& bucket = buckets_[table.scope[0]];
    const auto twin = std::ranges::find(bucket, table.scope, &CostTable::scope);
    if (twin == bucket.end()) {
      bucket.push_back(std::move(table));
    } else {
      std::ranges::transform(twin->costs, table.costs, twin->costs.begin(), std::plus());
    }
  }

  Cursor CursorOn(const CostTable& table, const Scope& scope) const {
    const auto stride_at = [&](auto place) {
      return static_cast<ptrdiff_t>(Entries({place + 1, table.scope.end()}));
    };
    Cursor cursor = {table.costs.data(), {}, stride_at(table.scope.begin())};
    for (const size_t turn : scope) {
      const auto place = std::ranges::find(table.scope, turn);
      cursor.strides.push_back(place == table.scope.end() ? 0 : stride_at(place));
    }
    return cursor;
  }

  // Lowers a row of the result to what it would be if the variable had the value `x`.
  static void LowerRow(std::span<double> row, int x, double base, std::span<const Cursor> along,
                       std::vector<double>& sums) {
    double* least = row.data();
    const size_t count = row.size();
    const double* sum = along[0].at + (x * along[0].step);
    for (const Cursor& cursor : along.subspan(1)) {
      const double* term = cursor.at + (x * cursor.step);
      double* next = sums.data();
#pragma omp simd
      for (size_t y = 0; y < count; ++y) next[y] = sum[y] + term[y];
      sum = next;
    }
#pragma omp simd
    for (size_t y = 0; y < count; ++y)
      least[y] = base + sum[y] < least[y] ? base + sum[y] : least[y];
  }

  // For each assignment of its neighbours, the least sum of a bucket over its variable's values.
  CostTable MinimiseOut(size_t turn) {
    CostTable result;
    Scope& scope = result.scope;
    for (const CostTable& table : buckets_[turn])
      scope.insert(scope.end(), table.scope.begin() + 1, table.scope.end());
    std::ranges::sort(scope);
    scope.erase(std::unique(scope.begin(), scope.end()), scope.end());
    if (scope.empty()) return {{}, {std::ranges::min(SumsAt(turn))}};
    // A row of the result runs along the last variable. Some tables are the same all along it.
    std::vector<Cursor> cursors;
    for (const CostTable& table : buckets_[turn]) cursors.push_back(CursorOn(table, scope));
    const std::span<Cursor> along =
        std::ranges::partition(cursors, [](const Cursor& c) { return c.strides.back() == 0; });
    const std::span<const Cursor> across(cursors.data(), cursors.size() - along.size());
    result.costs.assign(Entries(scope), kEndless);
    std::vector<int> index(scope.size() - 1);
    std::vector<double> bases(sizes_[turn]);
    std::vector<double> sums(sizes_[scope.back()]);
    for (size_t start = 0; start < result.costs.size(); start += sums.size()) {
      const std::span row(&result.costs[start], sums.size());
      std::ranges::fill(bases, 0);
      for (const Cursor& cursor : across) {
        for (int x = 0; x < sizes_[turn]; ++x) bases[x] += cursor.at[x * cursor.step];
      }
      // No cost is negative, so the most promising value alone rules out many of the others.
      const auto first = static_cast<int>(std::ranges::min_element(bases) - bases.begin());
      LowerRow(row, first, bases[first], along, sums);
      const double highest = std::ranges::max(row);
      for (int x = 0; x < sizes_[turn]; ++x) {
        if (x != first && bases[x] < highest) LowerRow(row, x, bases[x], along, sums);
      }
      Advance(scope, index, cursors);
    }
    const double least = std::ranges::min(result.costs);
    if (least == kEndless) return result;
    for (double& cost : result.costs) cost -= least;
    constant_ += least;
    return result;
  }

  // The sum of a bucket for each value of its variable, once all later variables have theirs.
  std::vector<double> SumsAt(size_t turn) const {
    std::vector<double> sums(sizes_[turn]);
    for (const CostTable& table : buckets_[turn]) {
      size_t index = 0;
      for (const size_t other : std::span(table.scope).subspan(1))
        index = (index * sizes_[other]) + chosen_[other];
      const size_t step = table.costs.size() / sums.size();
      for (size_t x = 0; x < sums.size(); ++x) sums[x] += table.costs[index + (x * step)];
    }
    return sums;
  }

  // Values that differ only by rounding are a tie, which the first wins.
  int BestValue(size_t turn) const {
    const std::vector<double> sums = SumsAt(turn);
    const double enough =
        std::ranges::min(sums) + (4 * constant_ * std::numeric_limits<double>::epsilon());
    return static_cast<int>(std::ranges::find_if(sums, [&](double sum) { return sum <= enough; }) -
                            sums.begin());
  }

  const std::vector<int>& all_sizes_;
  Values live_;
  std::vector<size_t> turns_;  // For each variable, its place in the order.
  // By turn. Values are places among the live ones.
  std::vector<int> sizes_;
  std::vector<int> chosen_;
  std::vector<Bucket> buckets_;
  double constant_ = 0;
};

}  // namespace

Minimum Eliminate(const std::vector<int>& sizes, const std::vector<CostTable>& tables,
                  const Schedule& schedule, const std::vector<int>& assignment) {
  Values live;
  for (const int value : assignment) live.push_back({value});
  for (const size_t v : schedule.order) {
    live[v].resize(sizes[v]);
    std::iota(live[v].begin(), live[v].end(), 0);
  }
  DropDeadEnds(sizes, tables, live);
  return Eliminator(sizes, schedule, std::move(live)).Run(tables);
}

}  // namespace partita
