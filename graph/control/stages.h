// Splits a graph where a shape depends on data. Each stage is planned and run as soon as a value is
// wanted, while the graph is still being built, and hands some of its values to the later stages.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace partita {

struct Stage {
  // Its inputs are those of the whole graph, and then the values that it is `given`.
  Graph graph;
  // These two have values of the whole graph.
  std::vector<ValueId> given;
  std::vector<ValueId> results;  // What its outputs are, unless it is the last stage.
};

class Stages {
 public:
  // The stage whose first result is `wanted`. Its others are what it computes on the way and the
  // `live` values need. That is only a hint: a later stage computes again whatever it lacks.
  // Throws InputError if `wanted` depends on a placeholder.
  Stage Next(const Graph& whole, ValueId wanted, std::span<const ValueId> live);

  // The stage with the graph's own outputs.
  Stage Last(const Graph& whole) const;

  bool empty() const { return made_.empty(); }

 private:
  std::vector<bool> NodesFor(const Graph& whole, std::span<const ValueId> values) const;
  Stage StageOf(const Graph& whole, const std::vector<bool>& nodes,
                std::vector<GraphOutput> outputs) const;

  std::set<ValueId> made_;  // The results of the stages so far.
};

}  // namespace partita
