// Operators that are made of other operators.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace partita {

// The node's parts, as a graph with an input and an output for each of the node's.
Graph Expand(const Graph& graph, const Node& node);

// The same by another of its operator's expansions, if that is not null and serves the call.
std::optional<Graph> ExpandBy(decltype(OpDef::expand) expand, const Graph& graph, const Node& node);

// Makes these terms the outputs of a body that has been written, and orders and names its parts.
void Finish(Graph& body, const Terms& outputs);

// For each factor of each part of an operator with this rule, the operator's factor that it is.
std::vector<FactorMap> FactorsOfParts(const ShardingRule& rule, const Graph& body);

// The signature of a graph that is seen as one operator. It has a factor for each factor class that
// reaches an input. They are ordered as in the part that has the most factors.
Signature SignatureOf(const Graph& body);

// Makes the values of `body`, the expansion of `node`, values of `graph`, and returns its parts in
// terms of those. With the prefix "mean", a part called "sum" is called "mean/sum".
std::vector<Node> Splice(Graph& graph, const Node& node, const Graph& body, std::string prefix);

}  // namespace partita
