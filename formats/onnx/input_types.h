// Fixes the types of a model's inputs from what the user gave.
#pragma once

#include <onnx/onnx_pb.h>

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "formats/onnx/import.h"

namespace partita {

struct InputTypes {
  // The inputs that a run must be given, in the model's order. An input that has an initializer is
  // among them only if the user has given it.
  std::vector<std::pair<std::string, TensorType>> types;
  // Empty, or how two inputs give one named dimension different sizes. If the model then cannot be
  // imported, that is the likely cause.
  std::string clash;
};

// Throws InputError where `shapes` and the model disagree.
InputTypes InputTypesOf(const onnx::GraphProto& model, const InputShapes& shapes);

bool IsSequence(const onnx::ValueInfoProto& value);  // Or an optional one.

inline std::string NameInSequence(const std::string& sequence, size_t place) {
  return sequence + '[' + std::to_string(place) + ']';
}

// Those of the dense and the sparse initializers.
std::set<std::string> InitializedNames(const onnx::GraphProto& graph);

// Throws InputError for an input that is not made of tensors of one of Partita's dtypes.
void CheckDeclaredInputs(const onnx::GraphProto& graph);

}  // namespace partita
