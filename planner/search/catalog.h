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

namespace partita {

// The layouts of the values that cost alike, by number.
class LayoutTable {
 public:
  LayoutTable(const Machine& machine, const Value& value) : machine_(machine), value_(value) {}

  int Add(const Layout& layout);

  bool fused() const { return value_.fused; }
  size_t size() const { return layouts_.size(); }
  const Layout& layout(int id) const { return layouts_[id]; }
  double bytes(int id) const { return bytes_[id]; }  // Of the largest shard.

  double Seconds(int from, int to) {
    const std::vector<double>& row = seconds_[from];
    return to < std::ssize(row) && row[to] >= 0 ? row[to] : Price(from, to);
  }

 private:
  double Price(int from, int to);

  const Machine& machine_;
  const Value& value_;  // One of them.
  std::map<Layout, int> ids_;
  std::vector<Layout> layouts_;
  std::vector<double> bytes_;
  std::vector<std::vector<double>> seconds_;  // Negative until asked for.
};

// For each candidate of a node, the number of one operand's layout.
using LayoutIds = std::vector<int>;

// A node's candidates.
struct Menu {
  std::vector<Placement> placements;
  std::vector<double> seconds;  // Of the kernel, and of delivering as an out_strategy says.
  std::vector<LayoutIds> inputs;
  std::vector<LayoutIds> computed;
  std::vector<LayoutIds> delivered;
  std::vector<LayoutIds> finished;  // As delivered, with partial results reduced.
};

class Catalog {
 public:
  Catalog(const Graph& graph, const Machine& machine);

  const Graph& graph() const { return graph_; }
  LayoutTable& TableOf(ValueId value) const { return *table_of_[value]; }
  size_t LeaderOf(size_t node) const { return leaders_[node]; }
  // A node that has a leader has one candidate for each of the leader's.
  const Menu& MenuOf(size_t node, const Axes& mesh);

 private:
  std::string Likeness(size_t node) const;
  void AddCandidate(size_t node, const Placement& placement, Menu& menu) const;

  const Graph& graph_;
  const Machine& machine_;
  FactorClasses classes_;
  std::vector<size_t> leaders_;
  std::vector<std::vector<Sharding>> from_pins_;
  std::map<std::string, LayoutTable> tables_;
  std::vector<LayoutTable*> table_of_;
  std::vector<size_t> first_alike_;
  std::map<std::pair<size_t, Axes>, Menu> menus_;
};

}  // namespace partita
