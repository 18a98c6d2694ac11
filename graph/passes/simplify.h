// Computes what is constant, and drops what is not needed.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace partita {

// Runs a node's kernel on whole tensors. The engine supplies it, so that each operator has one
// implementation.
using Evaluator = std::function<std::vector<Tensor>(
    const Node& node, const std::vector<Tensor>& inputs, const Types& outputs)>;

using InputReader = std::function<Tensor(ValueId input)>;

// What a value is computed from, besides constants.
struct Ancestry {
  std::vector<const Node*> nodes;  // In their order.
  std::vector<ValueId> roots;      // The inputs and the placeholders.
};

Ancestry AncestryOf(const Graph& graph, ValueId value);

// Computes `value` if it depends on constants alone or, given a reader, on inputs too. It runs no
// custom operator and no loop.
std::optional<Tensor> EvaluateConstant(const Graph& graph, ValueId value,
                                       const Evaluator& evaluator,
                                       const InputReader& read_input = nullptr);

// Removes the nodes that no output needs, unless they are pinned.
void RemoveUnused(Graph& graph);

// Removes unused nodes and Identities, turns views of constants into constants without reading
// them, and folds arithmetic on small constants. A pinned node always stays.
void Simplify(Graph& graph, const Evaluator& evaluator);

}  // namespace partita
