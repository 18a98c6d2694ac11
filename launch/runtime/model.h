// Loads an ONNX model for planning. The command, Python and the C++ library all do so here.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "formats/onnx/import.h"
#include "graph/graph.h"
#include "planner/strategy/strategy.h"

namespace partita {

struct ModelFile {
  std::string path;
  std::string strategy_file;              // Empty for none.
  std::vector<std::string> allow_custom;  // The folders from which the model may load code.
  std::map<std::string, int64_t> dims;    // Sizes for the symbolic dimensions that no input fixes.
  bool converts_inputs = false;           // Whether an input may have another dtype than declared.
  std::shared_ptr<const ParsedModel> parsed;  // The file, if it has been read already.
};

struct GivenInput {
  TensorType type;
  // Returns the values, in the dtype that the model declares. It is called only for an input that
  // decides a shape or a branch, such as the target of a Reshape.
  std::function<Tensor(DType declared)> read;
  bool readable = true;  // Not so inside a loop.
};

struct Model {
  Graph graph;
  std::shared_ptr<const ParsedModel> parsed;  // Null for a graph that was built by calls.
  std::vector<StrategyEntry> strategies;      // Those of the strategy file.
  std::map<std::string, Tensor> decided;  // The inputs that were read. The graph is for these only.
};

// As InputShapes::run_stage.
using StageRunner = decltype(InputShapes::run_stage);

// Reads no weights. An input that is not given has the type that the model declares. Throws
// InputError.
Model LoadModel(const ModelFile& file, const std::map<std::string, GivenInput>& inputs,
                const StageRunner& run_stage = nullptr);

}  // namespace partita
