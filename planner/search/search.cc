#include "planner/search/search.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "planner/lower/lower.h"
#include "planner/search/propagate.h"

namespace partita {
namespace {

bool HasPins(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) { return node.pin.has_value(); }) ||
         std::ranges::any_of(graph.inputs,
                             [](const GraphInput& in) { return in.layout.has_value(); });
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
  if (limited_) FitInMemory();
}

double Search::gap() const {
  const double bound = std::ranges::min(solutions_, {}, &Solution::bound).bound;
  return Proves(bound, best_.seconds) ? 0 : (best_.seconds / bound) - 1;
}

std::vector<size_t> Search::MeshesBy(double Solution::* key) const {
  std::vector<size_t> order(solutions_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t mesh) { return solutions_[mesh].*key; });
  return order;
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
  for (const size_t mesh : MeshesBy(&Solution::bound)) {
    if (!Proves(solutions_[mesh].bound, fastest())) solutions_[mesh] = Choose(mesh, {}, fastest());
  }
  const size_t mesh = MeshesBy(&Solution::cost).front();
  Offer(mesh, solutions_[mesh].choice, {});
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
        if (sweep == 0)
          attempt(minimisers_[mesh].Minimise(Forcing(problem, {}, node, c), 0).choice);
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
