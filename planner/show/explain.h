// Why an operator is cut as it is, and why a plan does not fit.
#pragma once

#include <cstdint>
#include <string>

#include "planner/search/search.h"
#include "proto/plan.pb.h"

namespace partita {

// The node called `name`, or whose first output is; for an operator with parts, its part with the
// most factors. Throws InputError with near names.
size_t FindNode(const Graph& graph, const std::string& name);

// The reason for the node's cut and, if `search` made the plan, the runners-up.
std::string Explain(const Graph& graph, const pb::Plan& plan, size_t node, const Search* search,
                    int64_t memory_limit);

// "weights 1 GiB, ...; the largest tensors are "w" (512 MiB), ...", for the fullest rank and step.
std::string WhatFills(const pb::Plan& plan);
std::string WhatFillsStage(const pb::Plan& plan, int stage);

}  // namespace partita
