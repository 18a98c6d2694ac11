// Divides a graph's nodes among the parts of a pipeline, given its borders.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "planner/pipeline/borders.h"
#include "proto/plan.pb.h"

namespace partita {

struct PartOutline {
  int stage = 0;
  pb::Part::Kind kind = pb::Part::forward;
  // It has no nodes: it completes the totals of which the stage's ranks hold terms, for others.
  bool reduces = false;
  std::set<size_t> nodes;
  std::set<ValueId> inputs;  // All that it reads and does not make, but for ordinary constants.
  std::set<ValueId> outputs;
};

// In an order in which they could run one after another: the forward parts by rising stage, the
// backward parts by falling stage, and the closing parts. The last stage has both passes in one
// part. A stage has several closing parts if they need other stages' results, as clipping does.
std::vector<PartOutline> OutlineParts(const Chain& chain, const Borders& borders);

// Some nodes of a graph as a graph of their own.
class Subgraph {
 public:
  Subgraph(const Graph& whole, const std::set<size_t>& nodes);

  // The subgraph's value for one of the whole graph. One that no node here makes, and that is no
  // constant, becomes a kept input.
  ValueId Inner(ValueId outer);
  ValueId Outer(ValueId inner) const { return outer_[inner]; }
  size_t InputFor(ValueId outer);

  Graph graph;

 private:
  ValueId Add(ValueId outer);

  const Graph& whole_;
  std::map<ValueId, ValueId> inner_;
  std::vector<ValueId> outer_;
};

}  // namespace partita
