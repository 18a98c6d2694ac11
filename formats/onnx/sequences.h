// ONNX's operators on sequences and optionals. A sequence's length is known when planning, so they
// only rearrange the importer's lists of tensors.
#pragma once

#include "formats/onnx/importer.h"

namespace partita {

Item AddSequenceNode(Importer& importer, const onnx::NodeProto& node, const std::string& name);

// The tensors, of which there is at least one, along a new axis.
ValueId Stacked(Graph& graph, const std::vector<ValueId>& tensors, int64_t axis,
                const std::string& name);

}  // namespace partita
