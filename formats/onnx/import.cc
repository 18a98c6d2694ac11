#include "formats/onnx/import.h"

#include <fmt/format.h>

#include <filesystem>
#include <ranges>
#include <set>
#include <unordered_map>

#include "formats/onnx/functions.h"
#include "formats/onnx/habits.h"
#include "formats/onnx/input_types.h"
#include "formats/onnx/model_file.h"
#include "formats/onnx/node_proto.h"
#include "formats/onnx/tensor_proto.h"
#include "graph/ops/custom.h"
#include "tensor/error.h"
#include "tensor/file.h"

namespace partita {
namespace {

// A larger input is data, and a shape that follows from it would need a plan for every run.
constexpr int64_t kMaxDecidingElements = 1024;

template <typename Action>
void About(std::string_view kind, const std::string& name, Action action) {
  try {
    action();
  } catch (const InputError& error) {
    throw InputError("{} \"{}\": {}", kind, name, error.what());
  }
}

// Some inputs of an ONNX node only configure it, as a Reshape's target does. Returns the name of
// that setting, or nothing if the input is data.
std::string_view SettingAt(const OpDef& op, int input) {
  const int place = input - (op.max_inputs > 0 ? 1 : 0);
  return place >= 0 && place < std::ssize(op.settings) ? op.settings[place] : "";
}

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

class Importer {
 public:
  Importer(const onnx::ModelProto& model, const InputShapes& shapes, std::filesystem::path folder,
           const Evaluator& evaluator, std::span<const std::string> allow_custom = {})
      : model_(model),
        shapes_(shapes),
        folder_(std::move(folder)),
        evaluator_(evaluator),
        allow_custom_(allow_custom),
        opset_(OpsetOf(model)) {}

  Graph Import() && {
    const onnx::GraphProto& source = model_.graph();
    CheckOperators(source);
    const InputTypes inputs = InputTypesOf(source, shapes_);
    for (const auto& [name, type] : inputs.types) Define(name, graph_.AddInput(name, type));
    try {
      AddBody(source);
    } catch (const InputError& error) {
      if (inputs.clash.empty()) throw;
      throw InputError("{}, and then {}", inputs.clash, error.what());
    }
    if (source.output().empty()) throw InputError("the model has no outputs");
    for (const onnx::ValueInfoProto& output : source.output()) {
      About("output", output.name(), [&] { graph_.AddOutput(output.name(), Find(output.name())); });
    }
    return std::move(graph_);
  }

 private:
  void Define(const std::string& name, ValueId value) {
    if (!name.empty() && !names_.back().emplace(name, value).second)
      throw InputError("\"{}\" is defined twice", name);
  }

  ValueId Find(const std::string& name) const {
    for (const auto& scope : std::views::reverse(names_)) {
      if (const auto found = scope.find(name); found != scope.end()) return found->second;
    }
    throw InputError("nothing before it defines \"{}\"", name);
  }

  void AddBody(const onnx::GraphProto& source) {
    const auto add = [&](const std::string& name, const auto& import) {
      if (scope_.empty() && shapes_.inputs.contains(name)) return;
      About("initializer", name,
            [&] { Define(name, graph_.AddConstant(scope_ + name, import())); });
    };
    for (const onnx::TensorProto& tensor : source.initializer())
      add(tensor.name(), [&] { return ImportTensor(tensor, folder_); });
    for (const onnx::SparseTensorProto& sparse : source.sparse_initializer())
      add(sparse.values().name(), [&] { return ImportSparseTensor(sparse, folder_); });
    for (const onnx::NodeProto& node : source.node()) AddNode(node);
  }

  void AddNode(const onnx::NodeProto& node) {
    if (node.output().empty()) throw InputError("a {} node has no output", node.op_type());
    const std::string name = scope_ + (node.name().empty() ? node.output(0) : node.name());
    std::vector<ValueId> outputs;
    if (IsStandard(node, "Constant")) {
      About("Constant", name, [&] {
        outputs = {graph_.AddConstant(scope_ + node.output(0), ConstantValue(node, folder_))};
      });
    } else if (IsStandard(node, "If")) {
      About("If", name, [&] { outputs = AddBranch(node, name); });
    } else {
      outputs = AddOperator(node, name);
    }
    About(node.op_type(), name, [&] {
      const size_t wanted = WantedOutputs(node);
      if (wanted > outputs.size()) throw InputError("it has too many outputs");
      for (size_t i = 0; i < wanted; ++i) Define(node.output(static_cast<int>(i)), outputs[i]);
    });
  }

  static int WantedOutputs(const onnx::NodeProto& node) {
    int count = node.output_size();
    while (count > 1 && node.output(count - 1).empty()) --count;
    return count;
  }

  // Only the branch that is taken is read. What it defines is not seen outside.
  std::vector<ValueId> AddBranch(const onnx::NodeProto& node, const std::string& name) {
    if (node.input_size() != 1) throw InputError("it takes one condition");
    const std::vector<int64_t> truth = Deciding(node.input(0), "a branch").ToVector<int64_t>();
    if (truth.size() != 1) throw InputError("its condition has {} elements", truth.size());
    const std::string taken = truth[0] != 0 ? "then_branch" : "else_branch";
    const auto branch = std::ranges::find(node.attribute(), taken, &onnx::AttributeProto::name);
    if (branch == node.attribute().end() || !branch->has_g())
      throw InputError("it has no {}", taken);
    const onnx::GraphProto& body = branch->g();
    CheckOperators(body);
    const std::string outer = std::exchange(scope_, name + '/');
    names_.emplace_back();
    AddBody(body);
    scope_ = outer;
    std::vector<ValueId> outputs;
    for (const onnx::ValueInfoProto& output : body.output()) outputs.push_back(Find(output.name()));
    names_.pop_back();
    return outputs;
  }

  std::vector<ValueId> AddOperator(const onnx::NodeProto& node, const std::string& name) {
    const OpDef& op = *OperatorOf(node);
    std::vector<ValueId> inputs;
    Attributes attributes;
    About(op.name, name, [&] {
      if (opset_ < op.oldest_opset)
        throw InputError("Partita has it from opset {} on, and the model's is {}", op.oldest_opset,
                         opset_);
      attributes = AttributesOf(node, op, folder_);
      inputs = ReadInputs(node, op, attributes);
      const int outputs = op.counts_outputs ? node.output_size() : WantedOutputs(node);
      if (op.Knows("num_outputs")) attributes.try_emplace("num_outputs", outputs);
      // A node without a seed gets a negative one of its own, so that no two draw the same numbers.
      if (op.Knows("seed")) attributes.try_emplace("seed", -std::ssize(graph_.values) - 1);
      if (op.upgrade != nullptr) op.upgrade(opset_, attributes);
      if (op.foreign) AdmitFromModel(attributes, folder_, allow_custom_);
    });
    std::vector<std::string> names;
    for (const std::string& output : node.output())
      names.push_back(output.empty() ? output : scope_ + output);
    return graph_.AddNode(op, name, inputs, attributes, names);
  }

  // Returns the data inputs.
  std::vector<ValueId> ReadInputs(const onnx::NodeProto& node, const OpDef& op,
                                  Attributes& attributes) const {
    std::vector<std::string> data;
    for (int i = 0; i < node.input_size(); ++i) {
      const std::string_view setting = SettingAt(op, i);
      if (setting.empty()) {
        data.push_back(node.input(i));
      } else if (!node.input(i).empty()) {
        SetAttribute(op, setting, Deciding(node.input(i), fmt::format("its {}", setting)),
                     attributes);
      }
    }
    while (data.size() > op.min_inputs && data.back().empty()) data.pop_back();
    std::vector<ValueId> inputs;
    Shape left_out;
    for (size_t place = 0; place < data.size(); ++place) {
      if (!data[place].empty()) {
        inputs.push_back(Find(data[place]));
      } else if (place < op.min_inputs || op.infer != nullptr) {
        throw InputError("its input {} is left out", place);
      } else {
        left_out.push_back(static_cast<int64_t>(place));
      }
    }
    if (!left_out.empty()) attributes[std::string(kLeftOut)] = left_out;
    return inputs;
  }

  // The value of a tensor that the plan depends on.
  Tensor Deciding(const std::string& name, std::string_view what) const {
    const auto read = [&](ValueId id) {
      const Value& input = graph_.values[id];
      if (NumElements(input.type.shape) > kMaxDecidingElements || !shapes_.value_of) {
        throw InputError(
            R"("{}" decides {}, so it must follow from constants, shapes and inputs of at most {} elements, not from the values of "{}", {})",
            name, what, kMaxDecidingElements, input.name, ToString(input.type));
      }
      try {
        return shapes_.value_of(input.name, input.type);
      } catch (const InputError& error) {
        throw InputError("input \"{}\" decides {}: {}", input.name, what, error.what());
      }
    };
    const std::optional<Tensor> value = EvaluateConstant(graph_, Find(name), evaluator_, read);
    if (!value)
      throw InputError("\"{}\" decides {}, so no custom operator may compute it", name, what);
    return *value;
  }

  const onnx::ModelProto& model_;
  const InputShapes& shapes_;
  std::filesystem::path folder_;
  const Evaluator& evaluator_;
  std::span<const std::string> allow_custom_;
  int64_t opset_;
  Graph graph_;
  // Those of the graph, and of each branch inside that is being read, which may hide outer ones.
  std::vector<std::unordered_map<std::string, ValueId>> names_{1};
  std::string scope_;  // The prefix of the names inside a branch.
};

onnx::ModelProto ReadModel(const std::string& path) {
  onnx::ModelProto model = ReadModelFile(path);
  CheckNodeCount(model.graph().node_size());
  InlineFunctions(model);
  Regularise(*model.mutable_graph());
  return model;
}

void NoteExternalFiles(const onnx::GraphProto& graph, std::set<std::string>& locations) {
  const auto note = [&](const onnx::TensorProto& tensor) {
    for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
      if (entry.key() == "location") locations.insert(entry.value());
    }
  };
  std::ranges::for_each(graph.initializer(), note);
  for (const onnx::NodeProto& node : graph.node()) {
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      note(attribute.t());
      NoteExternalFiles(attribute.g(), locations);
    }
  }
}

}  // namespace

struct ParsedModel {
  onnx::ModelProto model;
  std::filesystem::path folder;
};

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
  }
  for (const onnx::ValueInfoProto& output : model.graph().output())
    names.outputs.push_back(output.name());
  std::set<std::string> locations;
  NoteExternalFiles(model.graph(), locations);
  for (const std::string& location : locations) {
    // One that is missing is reported if a plan needs it.
    if (std::filesystem::is_regular_file(folder / location))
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
