// Candidates and their prices, worked out once for all nodes that are alike and for all meshes.
// A network of a hundred layers so costs little more to price than one of its layers.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graph/factor_classes.h"
#include "graph/graph.h"
#include "planner/cost/machine.h"
#include "planner/placement.h"
#include "planner/search/candidates.h"

namespace partita {

// The layouts of the values that cost alike, by number.
class LayoutTable {
 public:
  LayoutTable(const Machine& machine, const Value& value, int ranks)
      : machine_(machine), value_(value), ranks_(ranks) {}

  int Add(const Layout& layout);

  bool fused() const { return value_.fused; }
  const Layout& layout(int id) const { return *entries_[id].layout; }
  double bytes(int id) const { return entries_[id].bytes; }  // Of the largest shard.
  double load_seconds(int id) const { return entries_[id].load_seconds; }

  // The price of loading a weight that the ranks hold in another layout. Finer shards replace the
  // old ones, and need only be worth the change. Any others would be a second copy.
  double ReloadSeconds(int held, int to) const;

  double Seconds(int from, int to) {
    const std::vector<double>& row = entries_[from].seconds;
    return to < std::ssize(row) && row[to] >= 0 ? row[to] : Price(from, to);
  }

 private:
  struct Entry {
    const Layout* layout;
    double bytes;
    double load_seconds;
    std::vector<double> seconds;  // To each other layout. Negative until asked for.
  };

  double Price(int from, int to);

  const Machine& machine_;
  const Value& value_;  // One of them.
  int ranks_;
  std::map<Layout, int> ids_;
  std::vector<Entry> entries_;
};

// For each candidate of a node, the number of one operand's layout.
using LayoutIds = std::vector<int>;

// A node's candidates.
struct Menu {
  std::vector<Sharding> shardings;
  std::vector<double> seconds;    // Of the kernel, and of delivering as an out_strategy says.
  std::vector<LayoutIds> inputs;  // As they are fetched.
  std::vector<LayoutIds> computed;
  std::vector<LayoutIds> delivered;
  std::vector<LayoutIds> finished;  // As delivered, with partial results reduced.
};

class Catalog {
 public:
  Catalog(const Graph& graph, const Machine& machine, int ranks);

  const Graph& graph() const { return graph_; }
  const Candidates& candidates() const { return candidates_; }
  Placement PlacementOf(size_t node, const Sharding& sharding) const {
    return Place(graph_, classes_, node, sharding);
  }
  LayoutTable& TableOf(ValueId value) const { return *table_of_[value]; }
  size_t LeaderOf(size_t node) const { return leaders_[node]; }
  // A node that has a leader has one candidate for each of the leader's.
  const Menu& MenuOf(size_t node, const Axes& mesh);

 private:
  std::string Likeness(size_t node) const;
  std::optional<Sharding> InWholeBlocks(size_t node, Sharding sharding) const;
  void AddCandidate(size_t node, const Placement& placement, Menu& menu) const;

  const Graph& graph_;
  const Machine& machine_;
  FactorClasses classes_;
  Candidates candidates_;
  std::vector<size_t> leaders_;
  std::vector<std::vector<Sharding>> from_pins_;
  std::map<std::string, LayoutTable> tables_;
  std::vector<LayoutTable*> table_of_;
  std::vector<size_t> first_alike_;
  std::map<std::pair<size_t, Axes>, Menu> menus_;
};

}  // namespace partita
