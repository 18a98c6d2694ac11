#include "formats/onnx/import.h"

#include <fmt/format.h>

#include <filesystem>
#include <ranges>
#include <set>
#include <unordered_map>

#include "formats/onnx/functions.h"
#include "formats/onnx/habits.h"
#include "formats/onnx/importer.h"
#include "formats/onnx/input_types.h"
#include "formats/onnx/model_file.h"
#include "formats/onnx/node_proto.h"
#include "formats/onnx/tensor_proto.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/remote.h"

namespace partita {
namespace {

// For each name that is read as data, whether all its readers train it.
void NoteDataInputs(const onnx::GraphProto& graph, std::map<std::string, bool>& trained) {
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute())
      NoteDataInputs(attribute.g(), trained);
    const OpDef* op = OperatorOf(node);
    for (int i = 0; op != nullptr && i < node.input_size(); ++i) {
      if (!SettingAt(*op, i).empty()) continue;
      bool& all = trained.try_emplace(node.input(i), true).first->second;
      all = all && std::cmp_less(i, op->trained_inputs);
    }
  }
}

onnx::ModelProto ReadModel(const std::string& path) {
  onnx::ModelProto model = ReadModelFile(path);
  CheckNodeCount(model.graph().node_size());
  InlineFunctions(model);
  Regularise(*model.mutable_graph());
  return model;
}

}  // namespace

std::shared_ptr<const ParsedModel> ParseOnnx(const std::string& path) {
  return std::make_shared<ParsedModel>(
      ParsedModel{ReadModel(path), std::filesystem::absolute(path).parent_path()});
}

Graph ImportOnnx(const ParsedModel& parsed, const InputShapes& shapes, const Evaluator& evaluator,
                 const std::vector<std::string>& allow_custom) {
  return Importer(parsed.model, shapes, parsed.folder, evaluator, allow_custom).Import();
}

ModelOutline OutlineOf(const std::string& path) {
  const onnx::ModelProto model = ReadModel(path);
  CheckOperators(model.graph());
  CheckDeclaredInputs(model.graph());
  const std::set<std::string> initialized = InitializedNames(model.graph());
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  std::map<std::string, bool> trained;
  NoteDataInputs(model.graph(), trained);
  ModelOutline names;
  for (const onnx::TensorProto& tensor : model.graph().initializer()) {
    const std::optional<DType> dtype = DTypeFromNumber(tensor.data_type());
    if (!dtype || !IsFloat(*dtype) || tensor.dims().empty() || !trained.contains(tensor.name()))
      continue;
    About("initializer", tensor.name(), [&] {
      names.weights.push_back(
          {tensor.name(), ImportTensor(tensor, folder), trained[tensor.name()]});
    });
  }
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    (initialized.contains(input.name()) ? names.optional : names.required).push_back(input.name());
    if (IsSequence(input)) names.sequences.insert(input.name());
  }
  for (const onnx::ValueInfoProto& output : model.graph().output()) {
    names.outputs.push_back(output.name());
    if (IsSequence(output)) names.sequences.insert(output.name());
  }
  for (const std::string& location : ExternalFilesOf(model.graph())) {
    // One that is missing is reported if a plan needs it.
    if (PathExists(folder / location) && !IsFolder(folder / location))
      names.data_files.push_back(folder / location);
  }
  return names;
}

std::pair<std::string, Source> ImportTensorFile(const std::string& path) {
  const onnx::TensorProto tensor = ReadBinaryTensor(path);
  try {
    return {tensor.name(), ImportTensor(tensor, std::filesystem::absolute(path).parent_path())};
  } catch (const InputError& error) {
    throw InputError("{}: {}", path, error.what());
  }
}

Graph ImportOnnxText(const std::string& text, const InputShapes& shapes,
                     const Evaluator& evaluator) {
  onnx::ModelProto model = ParseTextModel(text, "model");
  InlineFunctions(model);
  Regularise(*model.mutable_graph());
  return Importer(model, shapes, std::filesystem::current_path(), evaluator).Import();
}

}  // namespace partita
