// Notes how a graph's nodes reach their operands in memory, for the search to price.
#pragma once

#include "graph/graph.h"

namespace partita {

// Sets Value::strided and Node::copies.
void MarkViews(Graph& graph);

// Sets Node::shared_reaches. The five slices of a stencil, such as u[:-2] and u[2:], each want
// their own halo of u. Instead, one halo is fetched that has them all, and each takes its part.
void ShareHalos(Graph& graph);

// Whether this view can be taken of an input with any strides.
bool ViewsAnyStrides(const Node& node, const Shape& input, const Shape& output);

}  // namespace partita
