#include "planner/search/search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "planner/lower/lower.h"
#include "planner/search/memory_model.h"
#include "planner/search/propagate.h"

namespace partita {
namespace {

bool HasPins(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.pin.has_value(); }) ||
         std::ranges::any_of(graph.inputs,
                             [](const GraphInput& in) { return in.layout.has_value(); });
}

std::vector<size_t> InOrderOf(const std::vector<Solution>& solutions, double Solution::* key) {
  std::vector<size_t> order(solutions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t mesh) { return solutions[mesh].*key; });
  return order;
}

// Prices under which a node can take only one candidate.
Prices Forcing(const Problem& problem, Prices prices, size_t node, int candidate) {
  prices.candidates.resize(problem.size());
  prices.candidates[node].assign(problem.candidates(node), kNoCost);
  prices.candidates[node][candidate] = 0;
  return prices;
}

}  // namespace

Search::Search(const Graph& graph, const SearchOptions& options)
    : graph_(graph),
      options_(options),
      catalog_(graph, options_.machine, options_.ranks),
      propagate_(options.propagate && HasPins(graph)) {
  for (const Axes& mesh : catalog_.candidates().meshes())
    minimisers_.emplace_back(problems_.emplace_back(catalog_, mesh));
  FindFastest();
  limited_ = !Fits(best_);
  if (!limited_) return;
  for (const size_t mesh : InOrderOf(solutions_, &Solution::cost)) {
    if (!Fits(best_) || !Proves(solutions_[mesh].bound, best_.seconds)) FitInMemory(mesh);
  }
}

double Search::gap() const {
  const double bound = std::ranges::min(solutions_, {}, &Solution::bound).bound;
  return Proves(bound, best_.seconds) ? 0 : (best_.seconds / bound) - 1;
}

// Propagation takes only its bound from the minimum.
Solution Search::Choose(size_t mesh, const Prices& prices, double to_beat) const {
  Solution solution = minimisers_[mesh].Minimise(prices, to_beat);
  if (propagate_) {
    solution.choice = Propagate(problems_[mesh], prices);
    solution.cost = problems_[mesh].Cost(solution.choice, prices);
  }
  return solution;
}

// Only lowering knows the peak: it depends on views, transfer buffers and the arena's packing.
Found Search::Measure(size_t mesh, const Choice& choice) const {
  Found found = {problems_[mesh].Placements(choice), problems_[mesh].Cost(choice)};
  found.peak_bytes =
      Lower(graph_, found.placements, options_.ranks, options_.machine).peak_memory_bytes();
  return found;
}

bool Search::Better(const Found& a, const Found& b) const {
  return Fits(b) ? Fits(a) && !Proves(a.seconds, b.seconds) : a.peak_bytes < b.peak_bytes;
}

// Keeps the choice if it is the best so far, and returns whether it fits.
bool Search::Offer(size_t mesh, const Choice& choice, const Prices& prices) {
  Found found = Measure(mesh, choice);
  const bool fits = Fits(found);
  if (Better(found, best_)) {
    best_ = std::move(found);
    best_mesh_ = mesh;
    best_prices_ = prices;
  }
  return fits;
}

// One round on every mesh shows which can still win, and only those get more.
void Search::FindFastest() {
  for (size_t mesh = 0; mesh < problems_.size(); ++mesh) solutions_.push_back(Choose(mesh, {}, 0));
  const auto fastest = [&] { return std::ranges::min(solutions_, {}, &Solution::cost).cost; };
  for (const size_t mesh : InOrderOf(solutions_, &Solution::bound)) {
    if (!Proves(solutions_[mesh].bound, fastest())) solutions_[mesh] = Choose(mesh, {}, fastest());
  }
  const size_t mesh = InOrderOf(solutions_, &Solution::cost).front();
  Offer(mesh, solutions_[mesh].choice, {});
}

// Raises a price on bytes until the cheapest choice fits, and then bisects it. The rising prices do
// not depend on the limit, so the least memory that a failed search reports can be had as a limit.
void Search::FitInMemory(size_t mesh) {
  constexpr int kRaises = 12;
  constexpr int kCorrections = 12;
  constexpr int kBisections = 8;
  constexpr double kRaise = 4;
  const Problem& problem = problems_[mesh];
  const auto limit = static_cast<double>(options_.memory_limit);
  Solution& fastest = solutions_[mesh];
  if (Offer(mesh, fastest.choice, {})) return;

  MemoryModel memory(problem);
  Choice last = fastest.choice;
  std::optional<bool> last_fits = false;
  const auto fits_at = [&](double price, bool measure_anyway) {
    const Prices prices = memory.Steering(price);
    Choice choice = Choose(mesh, prices, 0).choice;
    if (choice != last) last_fits.reset();
    last = std::move(choice);
    if (!last_fits && (measure_anyway || memory.LeastPeak(last) <= limit)) {
      last_fits = Offer(mesh, last, prices);
    }
    return last_fits.value_or(false);
  };
  // At the first price, all the memory is worth a thousandth of the time.
  double high = 1e-3 * fastest.cost / std::max(memory.LeastPeak(last), 1.0);
  bool fits = false;
  for (int raise = 1; raise <= kRaises && !fits; ++raise) {
    memory.Emphasise(last);
    high *= kRaise;
    fits = fits_at(high, raise == kRaises);
  }
  for (int round = 0; round < kCorrections && !fits; ++round) {
    memory.Emphasise(Lower(graph_, problem.Placements(last), options_.ranks, options_.machine));
    fits = fits_at(high, /*measure_anyway=*/true);
  }
  Choice smallest = last;
  double low = high / kRaise;
  for (int i = 0; i < kBisections && fits; ++i) {
    const double middle = std::sqrt(low * high);
    if (fits_at(middle, false)) {
      high = middle;
      smallest = last;
    } else {
      low = middle;
    }
  }
  for (const Choice* start : {&smallest, &fastest.choice})
    Descend(mesh, *start, memory.Steering(high));
  // A plan that fits pays at most price * limit for its bytes, so the rest bounds its time.
  for (const double price : {high, high / 2}) {
    const double priced = minimisers_[mesh].Minimise(memory.Certain(price), 0).bound;
    fastest.bound = std::max(fastest.bound, priced - (price * limit));
  }
}

// Prices miss transfer buffers, work in place and plans that no price makes cheapest. So a graph
// that is small enough to be lowered many times gets a local search on its true peak: one node
// takes another candidate, alone or with the others chosen again to suit it.
void Search::Descend(size_t mesh, Choice choice, const Prices& prices) {
  constexpr size_t kMostNodes = 40;
  constexpr int kSweeps = 4;
  const Problem& problem = problems_[mesh];
  if (problem.size() > kMostNodes || propagate_) return;
  Found current = Measure(mesh, choice);
  std::set<Choice> tried = {choice};
  bool improved = true;
  const auto attempt = [&](const Choice& trial) {
    if (!tried.insert(trial).second || (Fits(current) && problem.Cost(trial) >= current.seconds))
      return;
    Found found = Measure(mesh, trial);
    if (!Better(found, current)) return;
    current = std::move(found);
    choice = trial;
    improved = true;
  };
  for (int sweep = 0; sweep < kSweeps && std::exchange(improved, false); ++sweep) {
    for (size_t node = 0; node < problem.size(); ++node) {
      for (int c = 0; c < problem.candidates(node); ++c) {
        Choice alone = choice;
        alone[node] = c;
        attempt(alone);
        if (sweep == 0) attempt(minimisers_[mesh].Minimise(Forcing(problem, {}, node, c), 0).choice);
      }
    }
  }
  Offer(mesh, choice, prices);
}

std::vector<Found> Search::Alternatives(size_t node) const {
  const Problem& problem = problems_[best_mesh_];
  const Sharding& chosen = best_.placements[node].sharding;
  std::vector<Found> alternatives;

  for (int c = 0; c < problem.candidates(problem.leader(node)); ++c) {
    if (problem.menu(node).shardings[c] == chosen) continue;
    const Prices prices = Forcing(problem, best_prices_, problem.leader(node), c);
    alternatives.push_back(Measure(best_mesh_, minimisers_[best_mesh_].Minimise(prices).choice));
  }
  for (size_t mesh = 0; mesh < problems_.size(); ++mesh) {
    const Choice& choice = solutions_[mesh].choice;
    if (mesh != best_mesh_ &&
        problems_[mesh].menu(node).shardings[problem.Chosen(node, choice)] != chosen) {
      alternatives.push_back(Measure(mesh, choice));
    }
  }
  std::ranges::stable_sort(alternatives, {}, &Found::seconds);
  return alternatives;
}

}  // namespace partita
