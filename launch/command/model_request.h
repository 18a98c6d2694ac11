// What `plan` and `run` are told about a model, and the way from there to a plan.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "formats/tensor_file.h"
#include "graph/graph.h"
#include "launch/host/cluster.h"
#include "planner/planner.h"

namespace partita {

struct ModelRequest {
  std::string model;
  std::map<std::string, std::string> inputs;  // The file of each input, by name.
  std::map<std::string, int64_t> dims;
  Mode mode = Mode::kAutoParallel;
  SearchMode search_mode = SearchMode::kDynamicProgramming;
  std::string strategy_file;
  std::string save_strategy_file;
  std::string machine_file;
  int64_t memory_limit = 0;  // 0 for what the hosts have.
  FusionOptions fusion;
  bool parallel_optimizer = false;
  std::vector<std::string> allow_custom;  // The folders from which the model may load code.
};

// An input's file, as the dtype that the model takes.
TensorFile OpenInput(const ModelRequest& request, const std::string& name, DType dtype);

// Reads the model, the headers of the inputs, and the values of those that decide a shape.
Graph ImportModel(const ModelRequest& request);

// Reads the strategy file and the machine file. What the latter says about hosts and memory counts
// where the cluster is only assumed.
PlanOptions PlanOptionsOf(const ModelRequest& request, int ranks, const Cluster& cluster);

// Writes the strategy file that the request asks for, if any.
void SaveStrategies(const ModelRequest& request, const Planner& planner);

}  // namespace partita
