#include "launch/command/model_request.h"

namespace partita {

TensorFile OpenInput(const ModelRequest& request, const std::string& name, DType dtype) {
  const std::string& path = request.inputs.at(name);
  return Converted(OpenTensorFile(path, name), dtype, fmt::format("{}: input \"{}\"", path, name));
}

Model LoadModel(const ModelRequest& request, const StageRunner& run_stage) {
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
  ModelFile file = request.file;
  file.strategy_file.clear();  // Only the rank that plans reads it.
  return LoadModel(file, inputs, run_stage);
}

}  // namespace partita
