// ONNX models as Graphs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "graph/simplify.h"

namespace partita {

// What fixes a model's symbolic dimensions.
struct InputShapes {
  std::map<std::string, TensorType> inputs;  // By input name.
  std::map<std::string, int64_t> dims;       // By dimension name.
};

// Imports a binary .onnx file or, by its extension, .onnxtxt. No weight is read. Throws InputError.
// Custom operators may name code under the folders `allow_custom`, and nowhere else.
Graph ImportOnnx(const std::string& path, const InputShapes& shapes, const Evaluator& evaluator,
                 const std::vector<std::string>& allow_custom = {});

struct InputNames {
  std::vector<std::string> required;
  std::vector<std::string> optional;  // These have an initializer.
};

// Throws InputError for a model that cannot be read, or has operators that Partita does not.
InputNames InputNamesOf(const std::string& path);

// The same for a model in ONNX's text syntax that is not in a file.
Graph ImportOnnxText(const std::string& text, const InputShapes& shapes,
                     const Evaluator& evaluator);

}  // namespace partita
