// Fusion is decided twice. Before the search the graph's nodes are grouped, so that the search can
// price it. After lowering those groups are split wherever a transfer has come between.
#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "planner/fusion/flags.h"
#include "proto/plan.pb.h"

namespace partita {

// Sets Node::fusion and Value::fused.
void MarkFusion(Graph& graph, const FusionOptions& options, std::vector<std::string>& warnings);

// Puts the steps of each group next to each other, and takes the tensors that stay inside one out
// of the arena. The plan's ops are the graph's nodes.
void FuseSteps(const Graph& graph, pb::Plan& plan);

}  // namespace partita
