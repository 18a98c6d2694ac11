// What `plan` and `run` are told about a model, and the way from there to a graph.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "graph/graph.h"
#include "planner/planner.h"

namespace partita {

struct ModelRequest {
  std::string model;
  std::map<std::string, std::string> inputs;  // The .npy file of each input, by name.
  std::map<std::string, int64_t> dims;
  std::string strategy_file;
  Mode mode = Mode::kSemiAutoParallel;
};

// Reads the model, and the headers of the inputs.
Graph ImportModel(const ModelRequest& request);

// Reads the strategy file.
PlanOptions PlanOptionsOf(const ModelRequest& request, int ranks);

}  // namespace partita
