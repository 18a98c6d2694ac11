// Fusion is decided twice. Before the search the graph's nodes are grouped, so that the search can
// price it. After lowering those groups are split wherever a transfer has come between.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "proto/plan.pb.h"

namespace partita {

// The lists hold names of operators. That of a composition stands for all its parts.
struct FusionOptions {
  // 0: none. 1: pointwise chains, with a reduction at their end. 2 and 3: also products with what
  // follows them, normalisations and attention.
  int level = 2;
  std::vector<std::string> enabled;   // Beside those of level 1.
  std::vector<std::string> disabled;  // Whatever else says.
  std::vector<std::string> only;      // If there are any, instead of the level's.
};

// Sets Node::fusion and Value::fused.
void MarkFusion(Graph& graph, const FusionOptions& options, std::vector<std::string>& warnings);

// Puts the steps of each group next to each other, and takes the tensors that stay inside one out
// of the arena. The plan's ops are the graph's nodes.
void FuseSteps(const Graph& graph, pb::Plan& plan);

}  // namespace partita
