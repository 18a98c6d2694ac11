// Which constants are packed when they are loaded, into the panels that matrix products read.
#pragma once

#include "graph/define/op.h"
#include "proto/plan.pb.h"

namespace partita {

// Whether `op` wants such a shard of a constant packed, as its input 1.
bool WantsPacked(const OpDef& op, const TensorType& shard);

// Sets `packed` on each constant that all its readers want so. The largest shards decide for all.
void MarkPacked(pb::Plan& plan);

}  // namespace partita
