#include "planner/search/propagate.h"

#include <functional>
#include <queue>
#include <tuple>
#include <utility>

#include "planner/search/minimise.h"

namespace partita {
namespace {

class Propagation {
 public:
  Propagation(const Problem& problem, const Prices& prices)
      : problem_(problem), prices_(prices), choice_(problem.size(), -1) {}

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
      if (choice_[node] < 0) Decide(node);
    }
    return std::move(choice_);
  }

 private:
  // The edges to decided neighbours on which the layout changes. Reducing a partial result does not
  // count: it is the price of a cut sum, whatever follows.
  int Changes(size_t node) const {
    int changes = 0;
    for (const size_t f : problem_.flows_at(node)) {
      const Flow& flow = problem_.flows()[f];
      if (!flow.source || choice_[flow.source->node] < 0) continue;
      const Layout& given = flow.table->layout(flow.source->LayoutIn(choice_));
      for (const End& use : flow.uses) {
        if (choice_[use.node] < 0 || (use.node != node && flow.source->node != node)) continue;
        changes +=
            WithoutHalo(flow.table->layout(use.LayoutIn(choice_))).dims != given.dims ? 1 : 0;
      }
    }
    return changes;
  }

  void Decide(size_t node) {
    std::tuple<int, double, int> best = {INT32_MAX, kNoCost, 0};
    for (choice_[node] = 0; choice_[node] < problem_.candidates(node); ++choice_[node]) {
      best = std::min(best,
                      {Changes(node), problem_.LocalCost(node, choice_, prices_), choice_[node]});
    }
    choice_[node] = std::get<2>(best);
    for (const size_t f : problem_.flows_at(node)) {
      const Flow& flow = problem_.flows()[f];
      if (!flow.source) continue;
      for (const End& use : flow.uses) {
        if (flow.source->node == node) Offer(flow, *flow.source, use.node);
        if (use.node == node) Offer(flow, use, flow.source->node);
      }
    }
  }

  void Offer(const Flow& flow, const End& decided, size_t neighbour) {
    if (choice_[neighbour] >= 0) return;
    const int pieces = CountOf(CutAxes(flow.table->layout(decided.LayoutIn(choice_))));
    frontier_.emplace(-pieces, offers_++, neighbour);
  }

  using Entry = std::tuple<int, size_t, size_t>;  // The most pieces first, then the oldest.

  const Problem& problem_;
  const Prices& prices_;
  Choice choice_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> frontier_;
  size_t offers_ = 0;
};

}  // namespace

Choice Propagate(const Problem& problem, const Prices& prices) {
  return Propagation(problem, prices).Run();
}

}  // namespace partita
