// What `plan` and `run` are told about a model, and the way from there to a plan.
#pragma once

#include <map>
#include <string>

#include "formats/tensor_file.h"
#include "launch/host/cluster.h"
#include "launch/runtime/model.h"
#include "planner/planner.h"

namespace partita {

struct ModelRequest {
  ModelFile file = {.converts_inputs = true};
  std::map<std::string, std::string> inputs;  // The file of each input, by name.
  PlanOptions options;
  std::string save_strategy_file;
};

// An input's file, as the dtype that the model takes.
TensorFile OpenInput(const ModelRequest& request, const std::string& name, DType dtype);

// Reads the model, the headers of the inputs, and the values of those that decide a shape.
Model LoadModel(const ModelRequest& request, const StageRunner& run_stage);

}  // namespace partita
