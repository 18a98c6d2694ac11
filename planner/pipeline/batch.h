// Finds how a graph can be computed in micro-batches.
//
// A micro-batch is a shard in time. The batch is a loop that runs through the graph's factor rules,
// and each node that has this loop is cut along it, as if over ranks. Where the rule reduces it,
// as in a loss or a weight's gradient, the micro-batches give terms of a "total". What reads a
// total runs once, after all of them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace partita {

inline bool IsWeight(const GraphInput& input) { return input.kept && !input.batch; }

// Nodes that stay together: those of a loop, or from a store into a cache to its last reader. For
// each node, the first of its bundle, which is itself for most.
std::vector<size_t> BundlesOf(const Graph& graph);

// Whether the node writes its rows into a state that later micro-batches go on with.
bool StoresInOrder(const Node& node);

// A graph with what is known of its batch. Where the whole batch of a value is needed, as for an
// output, the graph has a second value that no node makes.
struct Batched {
  // One that is not to be cut.
  explicit Batched(Graph whole);

  Graph graph;
  int64_t rows = 1;
  std::vector<std::optional<size_t>> dims;     // For each value, its dimension along the batch.
  std::vector<bool> totals;                    // For each value.
  std::vector<std::optional<size_t>> factors;  // For each node, its factor along the batch.
  std::vector<bool> once;                      // For each node.
  std::map<ValueId, ValueId> wholes;           // From such a second value to the first.
  std::string obstacle;  // If an operator mixes the rows, it is named here, and `rows` is 1.
};

Batched FindBatch(const Graph& graph);

// The graph on a micro-batch of so many rows.
Graph Shrunk(const Batched& batched, int64_t rows);

// The operator that combines the terms of a total.
const OpDef& CombinerOf(Reduction reduction);

}  // namespace partita
