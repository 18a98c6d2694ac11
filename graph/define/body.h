// The graphs inside loops and branches: writing them, taking them out of a graph, and putting their
// nodes back into one.
#pragma once

#include <functional>
#include <vector>

#include "graph/graph.h"

namespace partita {

Types TypesOf(const Terms& terms);
Types TypesTakenBy(const Graph& body);
Types TypesGivenBy(const Graph& body);

// The terms from `first` on, or `count` of them.
Terms Part(const Terms& terms, size_t first, size_t count = kAnyNumber);
Terms Joined(std::initializer_list<Terms> lists);

// The body whose outputs `write` computes from inputs of these types.
using BodyWriter = std::function<Terms(Graph& body, const Terms& inputs)>;
Body WriteBody(const Types& inputs, const BodyWriter& write);

// Appends a copy of the body's nodes to `graph`, and returns the body's outputs.
Terms Inline(Graph& graph, const Graph& body, const Terms& inputs);

// A body that has been written straight into a graph, from `first_node` up to the next one's.
struct Sketch {
  size_t first_node = 0;
  std::vector<ValueId> arguments;  // Placeholders.
  std::vector<ValueId> results;
};

struct Extracted {
  std::vector<Body> bodies;       // Each takes its arguments, and then all that is captured.
  std::vector<ValueId> captured;  // The values of the graph that any of them reads.
};

// Takes the sketches' nodes, which are the last ones, out of the graph.
Extracted Extract(Graph& graph, const std::vector<Sketch>& sketches);

// The bodies among a node's attributes.
std::vector<const Graph*> BodiesOf(const Node& node);

// A negative seed means that the user gave none.
bool LacksSeed(const Node& node);

// Whether the node draws random numbers, itself or in its parts or bodies.
bool Draws(const Graph& graph, const Node& node, bool only_unseeded);

// Runs `write` for each of `turns` slices of the `sliced` terms. It is given the states, the slices
// and the `captured` terms, and returns the next states and any more results. Those are stacked,
// and returned after the last states.
struct ScanOperands {
  int64_t turns = 0;
  Terms states;
  Terms sliced;
  Terms captured;
  bool reverse = false;
};
Terms ApplyScan(Graph& graph, const ScanOperands& operands, const BodyWriter& write);

}  // namespace partita
