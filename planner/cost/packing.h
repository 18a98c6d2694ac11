// Which weights the ranks hold packed, in the forms that products read.
#pragma once

#include "graph/graph.h"
#include "proto/plan.pb.h"

namespace partita {

// Packs each constant or steady input that all its readers want in one form. The largest shards
// decide for all. The plan's ops are the graph's nodes.
void MarkPacked(const Graph& graph, pb::Plan& plan);

}  // namespace partita
