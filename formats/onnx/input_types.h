// Fixes the types of a model's inputs from what the user gave.
#pragma once

#include <onnx/onnx_pb.h>

#include <string>
#include <utility>
#include <vector>

#include "formats/onnx/import.h"

namespace partita {

// The inputs that a run must be given, in the model's order. An input that has an initializer is
// among them only if `shapes` names it. Throws InputError where `shapes` and the model disagree.
std::vector<std::pair<std::string, TensorType>> InputTypes(const onnx::GraphProto& graph,
                                                           const InputShapes& shapes);

// Throws InputError for an input that is not a tensor of one of Partita's dtypes.
void CheckDeclaredInputs(const onnx::GraphProto& graph);

}  // namespace partita
