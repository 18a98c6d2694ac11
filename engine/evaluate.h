// The kernels on whole tensors, for constant folding.
#pragma once

#include <vector>

#include "graph/graph.h"

namespace partita {

// An Evaluator.
std::vector<Tensor> EvaluateNode(const Node& node, const std::vector<Tensor>& inputs,
                                 const Types& outputs);

}  // namespace partita
