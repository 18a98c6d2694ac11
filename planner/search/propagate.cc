#include "planner/search/propagate.h"

#include <functional>
#include <queue>
#include <tuple>
#include <utility>

#include "planner/search/minimise.h"
#include "planner/search/tally.h"

namespace partita {
namespace {

class Propagation {
 public:
  Propagation(const Problem& problem, const Prices& prices)
      : problem_(problem), tally_(problem, prices) {}

  Choice Run() && {
    const Graph& graph = problem_.catalog().graph();
    for (size_t node = 0; node < problem_.size(); ++node) {
      if (node == graph.nodes.size() || graph.nodes[node].pin) Decide(node);
    }
    // What no pin reaches starts from its first node.
    for (size_t next = 0; next < problem_.size();) {
      size_t node = next;
      if (frontier_.empty()) {
        ++next;
      } else {
        node = std::get<2>(frontier_.top());
        frontier_.pop();
      }
      if (!IsDecided(node)) Decide(node);
    }
    return tally_.choice();
  }

 private:
  bool IsDecided(size_t node) const { return tally_.choice()[node] != Tally::kUndecided; }

  // Calls `visit(flow, source, use)` once for each edge that has an end at the node.
  template <typename Visit>
  void ForEachEdge(size_t node, Visit visit) const {
    for (const auto& [f, use] : problem_.touches(node)) {
      const Flow& flow = problem_.flows()[f];
      if (!flow.source) continue;
      if (!use) {
        for (const End& end : flow.uses) visit(flow, *flow.source, end);
      } else if (flow.source->node != node) {
        visit(flow, *flow.source, flow.uses[*use]);
      }
    }
  }

  // The edges to decided neighbours on which the layout changes. Reducing a partial result does not
  // count: it is the price of a cut sum, whatever follows.
  int Changes(size_t node) const {
    int changes = 0;
    ForEachEdge(node, [&](const Flow& flow, const End& source, const End& use) {
      if (!IsDecided(source.node) || !IsDecided(use.node)) return;
      const Layout& given = flow.table->layout(source.LayoutIn(tally_.choice()));
      const Layout& wanted = flow.table->layout(use.LayoutIn(tally_.choice()));
      changes += WithoutHalo(wanted).dims != given.dims ? 1 : 0;
    });
    return changes;
  }

  void Decide(size_t node) {
    std::tuple<int, double, int> best = {INT32_MAX, kNoCost, 0};
    for (int c = 0; c < problem_.candidates(node); ++c) {
      const double cost = tally_.CostOf(node, c);
      tally_.Set(node, c);
      best = std::min(best, {Changes(node), cost, c});
      tally_.Set(node, Tally::kUndecided);
    }
    tally_.Set(node, std::get<2>(best));
    ForEachEdge(node, [&](const Flow& flow, const End& source, const End& use) {
      if (source.node == node) Offer(flow, source, use.node);
      if (use.node == node) Offer(flow, use, source.node);
    });
  }

  void Offer(const Flow& flow, const End& decided, size_t neighbour) {
    if (IsDecided(neighbour)) return;
    const int pieces = CountOf(CutAxes(flow.table->layout(decided.LayoutIn(tally_.choice()))));
    frontier_.emplace(-pieces, offers_++, neighbour);
  }

  using Entry = std::tuple<int, size_t, size_t>;  // The most pieces first, then the oldest.

  const Problem& problem_;
  Tally tally_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> frontier_;
  size_t offers_ = 0;
};

}  // namespace

Choice Propagate(const Problem& problem, const Prices& prices) {
  return Propagation(problem, prices).Run();
}

}  // namespace partita
