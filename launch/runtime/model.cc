#include "launch/runtime/model.h"

#include "engine/evaluate.h"
#include "planner/strategy/strategy_file.h"
#include "tensor/error.h"

namespace partita {

Model LoadModel(const ModelFile& file, const std::map<std::string, GivenInput>& inputs,
                const StageRunner& run_stage) {
  Model model;
  InputShapes shapes = {.dims = file.dims, .converts = file.converts_inputs};
  for (const auto& [name, input] : inputs) shapes.inputs[name] = input.type;
  shapes.value_of = [&](const std::string& name, const TensorType& type) {
    if (!inputs.contains(name)) throw InputError("give its values with --input {}=FILE.npy", name);
    if (!model.decided.contains(name))
      model.decided.emplace(name, inputs.at(name).read(type.dtype));
    return model.decided.at(name);
  };
  shapes.has_values = [&](const std::string& name) {
    return inputs.contains(name) && inputs.at(name).readable;
  };
  shapes.run_stage = run_stage;
  model.parsed = file.parsed ? file.parsed : ParseOnnx(file.path);
  model.graph = ImportOnnx(*model.parsed, shapes, EvaluateNode, file.allow_custom);
  if (!file.strategy_file.empty()) model.strategies = ReadStrategyFile(file.strategy_file);
  return model;
}

}  // namespace partita
