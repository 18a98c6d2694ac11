// The choice of a candidate for each node, on one mesh, as a function to minimise.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "planner/search/catalog.h"

namespace partita {

// The index of each node's candidate. A node that has a leader has no choice of its own: its entry
// is 0, and its costs count as the leader's.
using Choice = std::vector<int>;

// A layout that depends on one node's candidate.
struct End {
  size_t node = 0;
  const LayoutIds* layouts = nullptr;
  size_t at = node;  // The node that makes or reads the value: that one, or a follower of it.

  int LayoutIn(const Choice& choice) const { return (*layouts)[choice[node]]; }
};

// A value on its way to its consumers. It is paid for once for each distinct layout that they want.
struct Flow {
  LayoutTable* table = nullptr;
  std::optional<End> source;  // None if each layout is loaded.
  std::optional<int> held;    // The layout in which other plans have loaded it.
  std::vector<End> uses;
  // The distinct layouts that the uses can want. A "target" is a place in this list.
  LayoutIds layouts;
  std::vector<std::vector<int>> targets;  // For each use and each candidate of its node.
};

// One of the ends that a node has: a use of a flow, or its source.
struct Touch {
  size_t flow = 0;
  std::optional<size_t> use;
};

// Seconds that are added to the predicted time, to steer the choice. By default there are none.
struct Prices {
  std::vector<std::vector<double>> candidates;  // For each node: empty, or for each candidate.
  // Empty, or for each flow the price of a byte in each layout that is loaded or received.
  std::vector<double> bytes;
};

// What it takes to provide a value in one more layout.
struct Conversion {
  double seconds = 0;
  double bytes = 0;
};

class Problem {
 public:
  Problem(Catalog& catalog, const Axes& mesh);
  Problem(const Problem&) = delete;
  Problem& operator=(const Problem&) = delete;

  const Catalog& catalog() const { return catalog_; }
  const Axes& mesh() const { return mesh_; }
  // The graph's nodes, and one more with a single candidate, which stands for fixed layouts.
  size_t size() const { return menus_.size(); }
  const Menu& menu(size_t node) const { return *menus_[node]; }
  size_t leader(size_t node) const { return catalog_.LeaderOf(node); }
  int candidates(size_t node) const {
    return members_[node].empty() ? 1 : static_cast<int>(menu(node).seconds.size());
  }
  // The place in a node's menu.
  int Chosen(size_t node, const Choice& choice) const { return choice[leader(node)]; }
  const std::vector<Flow>& flows() const { return flows_; }
  const std::vector<Touch>& touches(size_t node) const { return touches_[node]; }

  double NodeCost(size_t node, int candidate, const Prices& prices) const;
  // Of providing one layout of a flow, from the source's layout `from`.
  Conversion ConversionOf(size_t flow, int from, int to) const;
  double LayoutCost(size_t flow, int from, int to, const Prices& prices) const;
  double FlowCost(size_t flow, const Choice& choice, const Prices& prices) const;
  double Cost(const Choice& choice, const Prices& prices = {}) const;

  std::vector<Placement> Placements(const Choice& choice) const;

 private:
  End Fixed(ValueId value, const Layout& layout);
  End Like(const End& end, ValueId of, ValueId value);
  void AddFlow(ValueId value, Flow flow);
  void AddOutputs(const std::vector<std::optional<End>>& finished, std::vector<Flow>& flows);

  const Catalog& catalog_;
  Axes mesh_;
  Menu fixed_menu_ = {.seconds = {0}};
  std::deque<LayoutIds> own_layouts_;  // Those of the ends that no menu has.
  std::vector<const Menu*> menus_;
  std::vector<std::vector<size_t>> members_;  // Of each leader: itself and its followers.
  std::vector<Flow> flows_;
  std::vector<std::vector<Touch>> touches_;
};

// The distinct nodes at a flow's ends, in order.
std::vector<size_t> NodesOf(const Flow& flow);

}  // namespace partita
