// ONNX's Loop. It becomes a Scan if its turns are counted beforehand, and else a While. If its
// states change their shapes, or it has no bound on the results that it stacks, it is unrolled.
#pragma once

#include "formats/onnx/importer.h"

namespace partita {

Items AddLoop(Importer& importer, const onnx::NodeProto& node, const std::string& name);

}  // namespace partita
