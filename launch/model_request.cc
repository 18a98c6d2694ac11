#include "launch/model_request.h"

#include "engine/evaluate.h"
#include "engine/files/npy.h"
#include "graph/onnx/import.h"
#include "planner/strategy/strategy_file.h"

namespace partita {

Graph ImportModel(const ModelRequest& request) {
  InputShapes shapes = {.dims = request.dims};
  for (const auto& [name, path] : request.inputs) shapes.inputs[name] = OpenNpy(path).type;
  return ImportOnnx(request.model, shapes, EvaluateNode);
}

PlanOptions PlanOptionsOf(const ModelRequest& request, int ranks) {
  PlanOptions options = {.ranks = ranks, .mode = request.mode};
  if (!request.strategy_file.empty()) options.strategies = ReadStrategyFile(request.strategy_file);
  return options;
}

}  // namespace partita
