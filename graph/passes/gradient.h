// Reverse-mode differentiation. It adds ordinary nodes to the graph before anything is cut, so no
// strategy can scale a gradient.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace partita {

// Adds a node that asks for the gradient of the sum of all elements of `losses` by each of
// `sources`, through the nodes from number `first_node` on. It is answered when the graph is
// planned, once compositions have become their parts. Given `seeds`, each element counts as often
// as its seed says, which makes this a vector-Jacobian product.
std::vector<ValueId> RequestGradients(Graph& graph, const std::string& name,
                                      const std::vector<ValueId>& losses,
                                      const std::vector<ValueId>& sources, size_t first_node,
                                      const std::vector<ValueId>& seeds = {});

bool IsGradientRequest(const Node& node);
// How many of the nodes just before it a request is about.
size_t SpanOf(const Node& request);

// A node, and the parts that have replaced it.
struct Taped {
  Node node;
  std::vector<Taped> parts;
};

// The nodes that replace `request`, each with a Lead to the node that it comes from. With
// `recompute_all`, the forward pass is divided into stretches that are computed again. Throws
// InputError for an operator without a gradient between a source and a loss.
std::vector<Node> Differentiate(Graph& graph, const Node& request, std::span<const Taped> tape,
                                bool recompute_all);

}  // namespace partita
