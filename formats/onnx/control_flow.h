// ONNX's nodes with graphs inside: If, Loop, Scan and SequenceMap.
//
// A body becomes part of the graph once, for all turns, if its shapes are the same in each.
// Otherwise the loop is unrolled, or only the branch that is taken is read, and the graph is split
// wherever that needs a value.
#pragma once

#include "formats/onnx/importer.h"

namespace partita {

bool IsControlFlow(const onnx::NodeProto& node);

Items AddControlFlow(Importer& importer, const onnx::NodeProto& node, const std::string& name);

}  // namespace partita
