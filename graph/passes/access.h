// How a graph's nodes reach their operands in memory: with few copies, and at a known price.
#pragma once

#include "graph/graph.h"

namespace partita {

// Lets each Concat read the tensors from which its inputs are sliced along its axis. A shift, such
// as concat(u[-1:], u[:-1]), then copies u once, with no halos for the slices in between. Slices
// that nothing reads any more are left for Simplify.
void MergeSlicesIntoConcats(Graph& graph);

// Clears Value::steady for the inputs that the graph overwrites, and for all if it has gradients:
// those read a weight both ways round.
void ForgetChangingWeights(Graph& graph);

// Whether the node only looks up rows of this input.
bool LooksUpRows(const Node& node, size_t input);

// Sets Value::tied, unless pins have the table read in different ways.
void MarkTiedTables(Graph& graph);

// Sets Value::strided, Value::views_loaded and Node::copies, and passes Value::steady on.
void MarkViews(Graph& graph);

// Sets Node::shared_reaches. The five slices of a stencil, such as u[:-2] and u[2:], each want
// their own halo of u. Instead, one halo is fetched that has them all, and each takes its part.
void ShareHalos(Graph& graph);

// Sets Node::rereads. `cache_bytes` is the machine's.
void MarkRereads(Graph& graph, int ranks, double cache_bytes);

// Whether this view turns a matrix.
bool IsTransposition(const Node& node, const Shape& input, const Shape& output);

// Whether this view can be taken of an input with any strides.
bool ViewsAnyStrides(const Node& node, const Shape& input, const Shape& output);

}  // namespace partita
