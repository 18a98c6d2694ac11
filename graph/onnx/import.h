// ONNX models as Graphs.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "graph/graph.h"
#include "graph/simplify.h"

namespace partita {

// What fixes a model's symbolic dimensions.
struct InputShapes {
  std::map<std::string, TensorType> inputs;  // By input name.
  std::map<std::string, int64_t> dims;       // By dimension name.
};

// Imports a binary .onnx file or, by its extension, .onnxtxt. No weight is read. Throws InputError.
Graph ImportOnnx(const std::string& path, const InputShapes& shapes, const Evaluator& evaluator);

// The same for a model in ONNX's text syntax that is not in a file.
Graph ImportOnnxText(const std::string& text, const InputShapes& shapes,
                     const Evaluator& evaluator);

}  // namespace partita
