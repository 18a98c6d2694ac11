#include "launch/command/model_request.h"

#include "formats/output_file.h"
#include "launch/runtime/plan_dump.h"
#include "planner/strategy/strategy_file.h"

namespace partita {

TensorFile OpenInput(const ModelRequest& request, const std::string& name, DType dtype) {
  const std::string& path = request.inputs.at(name);
  return Converted(OpenTensorFile(path, name), dtype, fmt::format("{}: input \"{}\"", path, name));
}

Model LoadModel(const ModelRequest& request) {
  std::map<std::string, GivenInput> inputs;
  for (const auto& [name, path] : request.inputs) {
    const auto read = [&request, name](DType declared) {
      const TensorFile file = OpenInput(request, name, declared);
      const Tensor values(file.type);
      file.feed(WholeBox(file.type.shape), values.view());
      return values;
    };
    inputs[name] = {OpenTensorFile(path, name).type, read};
  }
  return LoadModel(request.file, inputs);
}

PlanOptions OptionsFor(const ModelRequest& request, const Model& model, int ranks,
                       const Cluster& cluster) {
  PlanOptions options = ForCluster(request.options, ranks, cluster);
  options.strategies = model.strategies;
  return options;
}

void WriteByproducts(const ModelRequest& request, const Planner& planner) {
  if (!request.save_strategy_file.empty())
    WriteFile(request.save_strategy_file, StrategyFileText(planner.Strategies()));
  if (request.options.fusion.dump)
    DumpPlan(std::filesystem::path(request.file.path).filename(), planner.plan());
}

}  // namespace partita
