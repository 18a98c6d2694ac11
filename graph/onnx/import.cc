#include "graph/onnx/import.h"

#include <fmt/format.h>
#include <strings.h>

#include <filesystem>
#include <set>
#include <unordered_map>

#include "graph/error.h"
#include "graph/onnx/input_types.h"
#include "graph/onnx/model_file.h"
#include "graph/onnx/tensor_proto.h"
#include "graph/ops/custom.h"
#include "graph/tensor/file.h"

namespace partita {
namespace {

using onnx::AttributeProto;

std::string_view DomainOf(const std::string& domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

bool IsConstant(const onnx::NodeProto& node) {
  return node.op_type() == "Constant" && DomainOf(node.domain()).empty();
}

void CheckOperators(const onnx::GraphProto& graph) {
  std::set<std::string> unknown;
  for (const onnx::NodeProto& node : graph.node()) {
    const OpDef* op = FindOp(node.op_type());
    const std::string_view domain = DomainOf(node.domain());
    if (IsConstant(node) || (op != nullptr && op->domain == domain)) continue;
    unknown.insert(fmt::format("{}{}{}{}", domain, domain.empty() ? "" : ".", node.op_type(),
                               op == nullptr || op->domain.empty()
                                   ? ""
                                   : fmt::format(" (it is in the domain \"{}\")", op->domain)));
  }
  if (!unknown.empty()) {
    throw InputError(
        "the model uses operators that Partita does not have: {}; `partita ops` lists "
        "those that it has",
        fmt::join(unknown, ", "));
  }
}

int64_t OpsetOf(const onnx::ModelProto& model) {
  for (const onnx::OperatorSetIdProto& opset : model.opset_import()) {
    if (DomainOf(opset.domain()).empty()) return opset.version();
  }
  return INT64_MAX;
}

Attribute ImportAttribute(const AttributeProto& attribute) {
  switch (attribute.type()) {
    case AttributeProto::INT:
      return attribute.i();
    case AttributeProto::FLOAT:
      return attribute.f();
    case AttributeProto::STRING:
      return attribute.s();
    case AttributeProto::INTS:
      return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
    default:
      throw InputError("Partita does not read the type of its attribute \"{}\"", attribute.name());
  }
}

class Importer {
 public:
  Importer(const onnx::ModelProto& model, std::filesystem::path folder, const Evaluator& evaluator,
           std::span<const std::string> allow_custom = {})
      : model_(model),
        folder_(std::move(folder)),
        evaluator_(evaluator),
        allow_custom_(allow_custom),
        opset_(OpsetOf(model)) {}

  Graph Import(const InputShapes& shapes) && {
    const onnx::GraphProto& source = model_.graph();
    CheckOperators(source);
    for (const auto& [name, type] : InputTypes(source, shapes)) {
      Define(name, graph_.AddInput(name, type));
    }
    for (const onnx::TensorProto& tensor : source.initializer()) {
      if (shapes.inputs.contains(tensor.name())) continue;
      About("initializer", tensor.name(), [&] {
        Define(tensor.name(), graph_.AddConstant(tensor.name(), ImportTensor(tensor, folder_)));
      });
    }
    for (const onnx::NodeProto& node : source.node()) AddNode(node);
    if (source.output().empty()) throw InputError("the model has no outputs");
    for (const onnx::ValueInfoProto& output : source.output()) {
      About("output", output.name(), [&] { graph_.AddOutput(output.name(), Find(output.name())); });
    }
    return std::move(graph_);
  }

 private:
  template <typename Action>
  static void About(std::string_view kind, const std::string& name, Action action) {
    try {
      action();
    } catch (const InputError& error) {
      throw InputError("{} \"{}\": {}", kind, name, error.what());
    }
  }

  void Define(const std::string& name, ValueId value) {
    if (!names_.emplace(name, value).second) throw InputError("\"{}\" is defined twice", name);
  }

  ValueId Find(const std::string& name) const {
    const auto found = names_.find(name);
    if (found == names_.end()) throw InputError("nothing before it defines \"{}\"", name);
    return found->second;
  }

  void AddNode(const onnx::NodeProto& node) {
    if (node.output().empty()) throw InputError("a {} node has no output", node.op_type());
    const std::string& name = node.name().empty() ? node.output(0) : node.name();
    if (IsConstant(node)) {
      About("Constant", name, [&] {
        Define(node.output(0), graph_.AddConstant(node.output(0), ConstantValue(node)));
      });
      return;
    }
    const OpDef& op = *FindOp(node.op_type());
    std::vector<ValueId> inputs;
    Attributes attributes;
    About(op.name, name, [&] { ReadArguments(node, op, inputs, attributes); });
    const std::vector<std::string> names(node.output().begin(), node.output().end());
    const std::vector<ValueId> outputs = graph_.AddNode(op, name, inputs, attributes, names);
    About(op.name, name, [&] {
      if (names.size() > outputs.size()) throw InputError("it has too many outputs");
      for (size_t i = 0; i < names.size(); ++i) Define(names[i], outputs[i]);
    });
  }

  void ReadArguments(const onnx::NodeProto& node, const OpDef& op, std::vector<ValueId>& inputs,
                     Attributes& attributes) const {
    for (const AttributeProto& attribute : node.attribute()) {
      attributes[attribute.name()] = ImportAttribute(attribute);
    }
    size_t position = 0;
    for (const std::string& input : node.input()) {
      const size_t i = position++;
      if (input.empty() && i < op.min_inputs) throw InputError("its input {} is left out", i);
      if (input.empty()) continue;
      if (i >= op.max_inputs && i - op.max_inputs < op.settings.size()) {
        attributes[std::string(op.settings[i - op.max_inputs])] = Setting(input);
      } else {
        inputs.push_back(Find(input));
      }
    }
    if (op.upgrade != nullptr) op.upgrade(opset_, attributes);
    if (op.foreign) AdmitFromModel(attributes, folder_, allow_custom_);
  }

  Attribute Setting(const std::string& name) const {
    const std::optional<Tensor> value = EvaluateConstant(graph_, Find(name), evaluator_);
    if (!value) {
      throw InputError(
          "\"{}\" decides a shape, so it must follow from constants and shapes, not "
          "from the values of the model's inputs",
          name);
    }
    if (IsFloat(value->type().dtype)) return value->ToVector<double>();
    return value->ToVector<int64_t>();
  }

  Source ConstantValue(const onnx::NodeProto& node) const {
    if (node.attribute_size() != 1) throw InputError("it must have exactly one attribute");
    const AttributeProto& value = node.attribute(0);
    if (value.has_t()) return ImportTensor(value.t(), folder_);
    std::vector<double> floats(value.floats().begin(), value.floats().end());
    floats.insert(floats.end(), value.ints().begin(), value.ints().end());  // Text may say [1, 2].
    if (value.name() == "value_float") {
      const Attributes attributes = {{value.name(), ImportAttribute(value)}};
      return InMemory(Scalar(DType::kFloat32, FloatAttribute(attributes, value.name())));
    }
    if (value.name() == "value_floats") {
      return InMemory(Tensor::Of({DType::kFloat32, {std::ssize(floats)}}, floats));
    }
    if (value.name() == "value_int" && value.type() == AttributeProto::INT) {
      return InMemory(Tensor::Of({DType::kInt64, {}}, Shape{value.i()}));
    }
    if (value.name() == "value_ints" && value.type() == AttributeProto::INTS) {
      return InMemory(Tensor::Of({DType::kInt64, {value.ints_size()}}, value.ints()));
    }
    throw InputError("Partita does not read its attribute \"{}\"", value.name());
  }

  const onnx::ModelProto& model_;
  std::filesystem::path folder_;
  const Evaluator& evaluator_;
  std::span<const std::string> allow_custom_;
  int64_t opset_;
  Graph graph_;
  std::unordered_map<std::string, ValueId> names_;
};

onnx::ModelProto ReadModel(const std::string& path) {
  const std::string extension = std::filesystem::path(path).extension();
  const bool text = strcasecmp(extension.c_str(), ".onnxtxt") == 0 ||
                    strcasecmp(extension.c_str(), ".onnxtext") == 0;
  onnx::ModelProto model = text ? ParseTextModel(ReadText(path), path) : ReadBinaryModel(path);
  // Every operator of the standard domain needs its opset, which exporters write last.
  if (!text && model.opset_import().empty()) {
    throw InputError("{} is truncated or damaged: it names no opset", path);
  }
  return model;
}

}  // namespace

Graph ImportOnnx(const std::string& path, const InputShapes& shapes, const Evaluator& evaluator,
                 const std::vector<std::string>& allow_custom) {
  const onnx::ModelProto model = ReadModel(path);
  return Importer(model, std::filesystem::absolute(path).parent_path(), evaluator, allow_custom)
      .Import(shapes);
}

InputNames InputNamesOf(const std::string& path) {
  const onnx::ModelProto model = ReadModel(path);
  CheckOperators(model.graph());
  std::set<std::string> initialized;
  for (const onnx::TensorProto& tensor : model.graph().initializer())
    initialized.insert(tensor.name());
  InputNames names;
  for (const onnx::ValueInfoProto& input : model.graph().input()) {
    (initialized.contains(input.name()) ? names.optional : names.required).push_back(input.name());
  }
  return names;
}

Graph ImportOnnxText(const std::string& text, const InputShapes& shapes,
                     const Evaluator& evaluator) {
  const onnx::ModelProto model = ParseTextModel(text, "model");
  return Importer(model, std::filesystem::current_path(), evaluator).Import(shapes);
}

}  // namespace partita
