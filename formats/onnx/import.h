// ONNX models as Graphs.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "graph/passes/simplify.h"

namespace partita {

// What fixes a model's symbolic dimensions.
struct InputShapes {
  // By input name. The tensors of a sequence "x" are "x[0]", "x[1]"..., among the outputs too.
  std::map<std::string, TensorType> inputs;
  std::map<std::string, int64_t> dims;  // By dimension name.
  // Whether the caller converts each input to the dtype that the model declares.
  bool converts = false;
  // Asked for the inputs that decide a shape or a branch. The graph holds for these values alone.
  // They are small, and so is all that is computed from them on the way.
  std::function<Tensor(const std::string& name, const TensorType& type)> value_of;
  std::function<bool(const std::string& name)> has_values;  // Whether `value_of` knows that input.
  // Asked for any other value that decides one, with the graph so far. It is to run a stage: see
  // graph/control/stages.h. Without it, such a model is refused.
  std::function<Tensor(const Graph& graph, ValueId wanted, const std::vector<ValueId>& live)>
      run_stage;
};

// A file that ReadModelFile reads, without its weights. It serves for inputs of any shape.
struct ParsedModel;
std::shared_ptr<const ParsedModel> ParseOnnx(const std::string& path);

// No weight is read. Throws InputError. Custom operators may name code under the folders
// `allow_custom`, and nowhere else.
Graph ImportOnnx(const ParsedModel& parsed, const InputShapes& shapes, const Evaluator& evaluator,
                 const std::vector<std::string>& allow_custom = {});
inline Graph ImportOnnx(const std::string& path, const InputShapes& shapes,
                        const Evaluator& evaluator,
                        const std::vector<std::string>& allow_custom = {}) {
  return ImportOnnx(*ParseOnnx(path), shapes, evaluator, allow_custom);
}

// An initializer of floats, other than a scalar, that some node takes as data.
struct ModelWeight {
  std::string name;
  Source source;
  bool trained = true;  // False for the running statistics of a normalisation.
};

// What can be said of a model before its shapes are known.
struct ModelOutline {
  std::vector<std::string> required;
  std::vector<std::string> optional;  // These have an initializer.
  std::vector<std::string> outputs;
  std::set<std::string> sequences;  // Those of all these names that are sequences.
  std::vector<ModelWeight> weights;
  std::vector<std::string> data_files;  // The paths of its external data.
};

// Throws InputError for a model that cannot be read, or has operators that Partita does not.
ModelOutline OutlineOf(const std::string& path);

// As ImportOnnx, for a model in ONNX's text syntax that is not in a file.
Graph ImportOnnxText(const std::string& text, const InputShapes& shapes,
                     const Evaluator& evaluator);

// A file of one TensorProto, as in ONNX's test data. Returns its name too. Its elements are not
// read.
std::pair<std::string, Source> ImportTensorFile(const std::string& path);

}  // namespace partita
