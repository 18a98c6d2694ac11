#include "launch/command/model_request.h"

#include "engine/evaluate.h"
#include "formats/onnx/import.h"
#include "formats/output_file.h"
#include "planner/strategy/strategy_file.h"
#include "tensor/error.h"

namespace partita {

TensorFile OpenInput(const ModelRequest& request, const std::string& name, DType dtype) {
  const std::string& path = request.inputs.at(name);
  return Converted(OpenTensorFile(path, name), dtype, fmt::format("{}: input \"{}\"", path, name));
}

Graph ImportModel(const ModelRequest& request) {
  InputShapes shapes = {.dims = request.dims, .converts = true};
  for (const auto& [name, path] : request.inputs)
    shapes.inputs[name] = OpenTensorFile(path, name).type;
  shapes.value_of = [&](const std::string& name, const TensorType& type) {
    if (!request.inputs.contains(name))
      throw InputError("give its values with --input {}=FILE.npy", name);
    const Tensor values(type);
    OpenInput(request, name, type.dtype).feed(WholeBox(type.shape), values.view());
    return values;
  };
  return ImportOnnx(request.model, shapes, EvaluateNode, request.allow_custom);
}

PlanOptions PlanOptionsOf(const ModelRequest& request, int ranks, const Cluster& cluster) {
  PlanOptions options = {.ranks = ranks,
                         .mode = request.mode,
                         .search_mode = request.search_mode,
                         .fusion = request.fusion};
  if (!request.strategy_file.empty()) options.strategies = ReadStrategyFile(request.strategy_file);
  options.parallel_optimizer = request.parallel_optimizer;
  Machine& machine = options.machine;
  if (!request.machine_file.empty()) machine = ReadMachineFile(request.machine_file);
  if (!cluster.assumed || cluster.ranks_per_host < ranks)
    machine.ranks_per_host = cluster.ranks_per_host;

  if (request.memory_limit > 0) {
    options.memory_limit = {request.memory_limit, "--memory-limit"};
  } else if (!cluster.assumed) {
    options.memory_limit = {cluster.memory_bytes, "the hosts' memory"};
  } else if (machine.memory_bytes > 0) {
    options.memory_limit = {machine.memory_bytes, "the memory in " + request.machine_file};
  } else {
    // A plan that the user chose may well be meant for larger hosts.
    options.memory_limit = {cluster.memory_bytes, "the memory of hosts like this one",
                            /*only_warn=*/request.mode != Mode::kAutoParallel};
  }
  return options;
}

void SaveStrategies(const ModelRequest& request, const Planner& planner) {
  if (request.save_strategy_file.empty()) return;
  WriteFile(request.save_strategy_file, StrategyFileText(planner.Strategies()));
}

}  // namespace partita
