// The part of the search that looks for a plan under the memory limit, by Lagrangian relaxation: it
// puts a price on bytes, raises that until the cheapest choice fits, and then bisects it.
#include <algorithm>
#include <cmath>
#include <deque>
#include <optional>
#include <utility>

#include "planner/lower/lower.h"
#include "planner/search/memory_model.h"
#include "planner/search/propagate.h"
#include "planner/search/search.h"
#include "planner/search/tally.h"

namespace partita {
namespace {

constexpr double kRaise = 4;
// A larger graph has each price solved for on fewer meshes, and is bisected less by prices.
constexpr size_t kMostNodesForAllPrices = 512;

}  // namespace

// The state of that on one mesh.
class Search::Fitting {
 public:
  Fitting(Search& search, size_t mesh)
      : search_(search),
        mesh_(mesh),
        problem_(search.problems_[mesh]),
        memory_(problem_),
        last_(search.solutions_[mesh].choice),
        too_large_(last_),
        // At the first price, all the memory is worth a thousandth of the time.
        high_(1e-3 * search.solutions_[mesh].cost / std::max(memory_.LeastPeak(last_), 1.0)) {}

  bool fits() const { return fitting_.has_value(); }
  double priced_cost() const { return priced_cost_; }

  // The rising prices do not depend on the limit, so the least memory that a failed search reports
  // can be had as a limit.
  void Raise() {
    constexpr int kRaises = 12;
    constexpr int kCorrections = 12;
    for (int raise = 1; raise <= kRaises && !fits() && !HasLost(); ++raise) {
      memory_.Emphasise(last_);
      high_ *= kRaise;
      TryPrice(high_, /*measure_anyway=*/raise == kRaises);
    }
    for (int round = 0; round < kCorrections && !fits() && !HasLost(); ++round) {
      const SearchOptions& options = search_.options_;
      memory_.Emphasise(
          Lower(search_.graph_, problem_.Placements(last_), options.ranks, options.machine));
      TryPrice(high_, /*measure_anyway=*/true);
    }
    low_ = high_ / kRaise;
  }

  void BisectPrices(int times) {
    for (int i = 0; i < times && fits() && !HasLost(); ++i) {
      const double middle = std::sqrt(low_ * high_);
      (TryPrice(middle, false) ? high_ : low_) = middle;
    }
  }

  // The choices at two near prices differ in that more layers have given way. So the choices in
  // between need no solving: the first nodes are cut as in the one, and the others as in the other.
  void BisectChoices(int times) {
    if (!fitting_) return;
    const Choice fitting = *fitting_;
    const Choice too_large = too_large_;
    std::vector<size_t> different;
    for (size_t node = 0; node < fitting.size(); ++node) {
      if (fitting[node] != too_large[node]) different.push_back(node);
    }
    const Prices prices = memory_.Steering(std::sqrt(low_ * high_));
    size_t too_few = 0;
    size_t enough = different.size();
    for (int i = 0; i < times && too_few + 1 < enough && !HasLost(); ++i) {
      const size_t middle = (too_few + enough) / 2;
      Choice mixed = too_large;
      for (size_t d = 0; d < middle; ++d) mixed[different[d]] = fitting[different[d]];
      (Try(Polished(problem_, prices, mixed), prices, false) ? enough : too_few) = middle;
    }
  }

  // Solves at the price at which another mesh fits, without yet measuring the result.
  void StartAs(const Fitting& other) {
    memory_.WeighAs(other.memory_);
    low_ = other.low_;
    high_ = other.high_;
    const Solution solution = search_.minimisers_[mesh_].Minimise(memory_.Steering(high_), 0);
    last_ = solution.choice;
    last_fits_.reset();
    priced_cost_ = solution.cost;
  }

  // After StartAs: finds a price at which this mesh fits, and one at which it does not.
  void Bracket() {
    constexpr int kMostSteps = 3;
    const double step = high_ / low_;
    Try(last_, memory_.Steering(high_), false);
    for (int i = 0; i < kMostSteps && !fits() && !HasLost(); ++i) {
      low_ = std::exchange(high_, high_ * step);
      TryPrice(high_, false);
    }
    const bool has_low = too_large_ != search_.solutions_[mesh_].choice;
    for (int i = 0; i < kMostSteps && !has_low && TryPrice(low_, false); ++i)
      high_ = std::exchange(low_, low_ / step);
  }

  void Descend() {
    const Prices prices = memory_.Steering(high_);
    search_.Descend(mesh_, fitting_.value_or(last_), prices);
    search_.Descend(mesh_, search_.solutions_[mesh_].choice, prices);
  }

  // A plan that fits pays at most price * limit for its bytes, so the rest bounds its time.
  void RaiseBound(double share_of_price) {
    if (!search_.options_.bounds) return;
    const double price = share_of_price * high_;
    const double priced = search_.minimisers_[mesh_].Minimise(memory_.Certain(price), 0).bound;
    double& bound = search_.solutions_[mesh_].bound;
    bound = std::max(bound, priced - (price * Limit()));
  }

 private:
  double Limit() const { return static_cast<double>(search_.options_.memory_limit); }

  // A higher price gives a slower choice, so this mesh has lost once one is too large and too slow.
  bool HasLost() const {
    return search_.Fits(search_.best_) && Proves(problem_.Cost(too_large_), search_.best_.seconds);
  }

  bool TryPrice(double price, bool measure_anyway) {
    const Prices prices = memory_.Steering(price);
    const Choice choice = search_.propagate_
                              ? Propagate(problem_, prices)
                              : search_.minimisers_[mesh_].Minimise(prices, 0).choice;
    if (!Try(choice, prices, measure_anyway)) return false;
    priced_cost_ = problem_.Cost(choice, prices);
    return true;
  }

  bool Try(const Choice& choice, const Prices& prices, bool measure_anyway) {
    if (choice == fitting_) return true;
    if (choice != last_) last_fits_.reset();
    last_ = choice;
    if (!last_fits_ && (measure_anyway || memory_.LeastPeak(last_) <= Limit()))
      last_fits_ = search_.Offer(mesh_, last_, prices);
    if (last_fits_ == true) fitting_ = last_;
    if (last_fits_ != true) too_large_ = last_;
    return last_fits_ == true;
  }

  Search& search_;
  size_t mesh_;
  const Problem& problem_;
  MemoryModel memory_;
  Choice last_;
  std::optional<bool> last_fits_ = false;  // Nothing if it has not been measured.
  Choice too_large_;                       // The choice at the price `low_`.
  std::optional<Choice> fitting_;          // And that at `high_`.
  double low_ = 0;
  double high_;
  double priced_cost_ = kNoCost;  // Of the choice at `high_`, with its bytes.
};

void Search::FitInMemory() {
  const bool large = problems_[0].size() > kMostNodesForAllPrices && !propagate_;
  std::deque<Fitting> fittings;
  Fitting* leading = nullptr;  // In a large graph, the mesh that fits at the least priced cost.
  for (const size_t mesh : MeshesBy(&Solution::cost)) {
    if (Fits(best_) && Proves(solutions_[mesh].bound, best_.seconds)) continue;
    if (leading != nullptr) {
      fittings.emplace_back(*this, mesh).StartAs(*leading);
      continue;
    }
    if (mesh != best_mesh_ && Offer(mesh, solutions_[mesh].choice, {})) continue;
    Fitting& fitting = fittings.emplace_back(*this, mesh);
    fitting.Raise();
    fitting.BisectPrices(large ? 2 : 8);
    if (large && fitting.fits()) {
      leading = &fitting;
      continue;
    }
    fitting.Descend();
    fitting.RaiseBound(1);
  }
  if (leading != nullptr) {
    Fitting& cheapest = *std::ranges::min_element(fittings, {}, &Fitting::priced_cost);
    if (!cheapest.fits()) cheapest.Bracket();
    if (cheapest.fits()) leading = &cheapest;
    leading->BisectPrices(1);
    leading->BisectChoices(4);
  }
  for (Fitting& fitting : fittings) fitting.RaiseBound(large ? 0.7 : 0.5);
}

}  // namespace partita
