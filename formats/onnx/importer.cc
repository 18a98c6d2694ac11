#include "formats/onnx/importer.h"

#include <algorithm>
#include <ranges>

#include "formats/onnx/control_flow.h"
#include "formats/onnx/input_types.h"
#include "formats/onnx/node_proto.h"
#include "formats/onnx/sequences.h"
#include "formats/onnx/sketches.h"
#include "formats/onnx/tensor_proto.h"
#include "graph/ops/custom.h"

namespace partita {
namespace {

// A larger input is data. What follows from it is computed by the ranks, in a stage of its own.
constexpr int64_t kMaxDecidingElements = 1024;

int WantedOutputs(const onnx::NodeProto& node) {
  int count = node.output_size();
  while (count > 1 && node.output(count - 1).empty()) --count;
  return count;
}

// The names that the graph's nodes from `first` on read, and its outputs.
void NoteReads(const onnx::GraphProto& graph, int first, std::set<std::string>& names) {
  for (int n = first; n < graph.node_size(); ++n) {
    names.insert(graph.node(n).input().begin(), graph.node(n).input().end());
    for (const onnx::AttributeProto& attribute : graph.node(n).attribute())
      NoteReads(attribute.g(), 0, names);
  }
  for (const onnx::ValueInfoProto& output : graph.output()) names.insert(output.name());
}

// Arithmetic on sizes, as opposed to a network whose input happens to be small.
bool IsAboutSizes(const Graph& graph, const Ancestry& ancestry) {
  const auto small = [&](ValueId id) {
    return NumElements(graph.type(id).shape) <= kMaxDecidingElements;
  };
  const auto few = [&](ValueId id) {
    return NumElements(graph.type(id).shape) <= static_cast<int64_t>(2 * kMaxDims);
  };
  return std::ranges::all_of(ancestry.roots, few) &&
         std::ranges::all_of(ancestry.nodes, [&](const Node* node) {
           return std::ranges::all_of(node->inputs, small) &&
                  std::ranges::all_of(node->outputs, small);
         });
}

}  // namespace

ValueId Item::tensor() const {
  if (kind == kTensor) return values[0];
  throw InputError("it takes a tensor, but is given {}", kind == kSequence ? "a sequence" : "none");
}

Importer::Importer(const onnx::ModelProto& model, const InputShapes& shapes,
                   std::filesystem::path folder, const Evaluator& evaluator,
                   std::span<const std::string> allow_custom)
    : model_(model),
      shapes_(shapes),
      folder_(std::move(folder)),
      evaluator_(evaluator),
      allow_custom_(allow_custom),
      opset_(OpsetOf(model)) {}

Graph Importer::Import() && {
  const onnx::GraphProto& source = model_.graph();
  CheckOperators(source);
  scopes_.push_back({&source});
  DefineInputs();
  try {
    AddNodes();
  } catch (const InputError& error) {
    if (clash_.empty()) throw;
    throw InputError("{}, and then {}", clash_, error.what());
  }
  if (source.output().empty()) throw InputError("the model has no outputs");
  for (const onnx::ValueInfoProto& output : source.output()) {
    About("output", output.name(), [&] {
      const Item item = Find(output.name());
      for (size_t i = 0; i < item.values.size(); ++i)
        graph_.AddOutput(
            item.kind == Item::kTensor ? output.name() : NameInSequence(output.name(), i),
            item.values[i]);
    });
  }
  return std::move(graph_);
}

void Importer::DefineInputs() {
  const InputTypes inputs = InputTypesOf(model_.graph(), shapes_);
  clash_ = inputs.clash;
  for (const auto& [name, type] : inputs.types) Define(name, Item::Of(graph_.AddInput(name, type)));
  const auto& names = scopes_.back().names;
  for (const onnx::ValueInfoProto& input : model_.graph().input()) {
    if (names.contains(input.name()) || input.type().has_tensor_type()) continue;
    Item item = {Item::kSequence};
    for (size_t i = 0; names.contains(NameInSequence(input.name(), i)); ++i)
      item.values.push_back(names.at(NameInSequence(input.name(), i)).tensor());
    Define(input.name(), item.values.empty() && input.type().has_optional_type() ? Item() : item);
  }
}

void Importer::Define(const std::string& name, const Item& item) {
  if (!name.empty() && !scopes_.back().names.emplace(name, item).second)
    throw InputError("\"{}\" is defined twice", name);
}

Item Importer::Find(const std::string& name) const {
  if (name.empty()) return {};
  for (const Scope& scope : std::views::reverse(scopes_)) {
    if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
  }
  throw InputError("nothing before it defines \"{}\"", name);
}

Items Importer::AddGraph(const onnx::GraphProto& source, const std::string& scope,
                         const Items& inputs, const Items& holds) {
  CheckOperators(source);
  if (std::ssize(inputs) != source.input_size())
    throw InputError("its graph takes {} inputs, but is given {}", source.input_size(),
                     inputs.size());
  scopes_.push_back({&source, scope, holds});
  for (int i = 0; i < source.input_size(); ++i) Define(source.input(i).name(), inputs[i]);
  AddNodes();
  Items outputs;
  for (const onnx::ValueInfoProto& output : source.output()) outputs.push_back(Find(output.name()));
  scopes_.pop_back();
  return outputs;
}

void Importer::AddNodes() {
  Scope& scope = scopes_.back();
  const auto add = [&](const std::string& name, const auto& import) {
    if (scopes_.size() == 1 && shapes_.inputs.contains(name)) return;
    About("initializer", name,
          [&] { Define(name, Item::Of(graph_.AddConstant(scope.prefix + name, import()))); });
  };
  for (const onnx::TensorProto& tensor : scope.source->initializer())
    add(tensor.name(), [&] { return ImportTensor(tensor, folder_); });
  for (const onnx::SparseTensorProto& sparse : scope.source->sparse_initializer())
    add(sparse.values().name(), [&] { return ImportSparseTensor(sparse, folder_); });
  for (; scope.position < scope.source->node_size(); ++scope.position)
    AddNode(scope.source->node(scope.position));
}

void Importer::AddNode(const onnx::NodeProto& node) {
  if (node.output().empty()) throw InputError("a {} node has no output", node.op_type());
  const std::string& prefix = scopes_.back().prefix;
  const std::string name = prefix + (node.name().empty() ? node.output(0) : node.name());
  Items outputs;
  About(node.op_type(), name, [&] {
    if (IsStandard(node, "Constant")) {
      outputs = {
          Item::Of(graph_.AddConstant(prefix + node.output(0), ConstantValue(node, folder_)))};
    } else if (IsStructural(node)) {
      outputs = IsControlFlow(node) ? AddControlFlow(*this, node, name)
                                    : Items{AddSequenceNode(*this, node, name)};
    } else if (IsStandard(node, "Identity") && node.input_size() == 1 && !node.input(0).empty() &&
               Find(node.input(0)).kind != Item::kTensor) {
      outputs = {Find(node.input(0))};
    }
  });
  if (outputs.empty() && !IsStructural(node)) outputs = AddOperator(node, name);
  About(node.op_type(), name, [&] {
    const size_t wanted = WantedOutputs(node);
    if (wanted > outputs.size()) throw InputError("it has too many outputs");
    for (size_t i = 0; i < wanted; ++i) Define(node.output(static_cast<int>(i)), outputs[i]);
  });
}

Items Importer::AddOperator(const onnx::NodeProto& node, const std::string& name) {
  const OpDef& op = *OperatorOf(node);
  std::vector<ValueId> inputs;
  Attributes attributes;
  About(op.name, name, [&] {
    if (opset_ < op.oldest_opset)
      throw InputError("Partita has it from opset {} on, and the model's is {}", op.oldest_opset,
                       opset_);
    attributes = AttributesOf(node, op, folder_);
    inputs = ReadInputs(node, op, attributes);
    if (!op.measure.empty()) Measure(op, name, inputs, attributes);
    const int outputs = op.counts_outputs ? node.output_size() : WantedOutputs(node);
    if (op.Knows("num_outputs")) attributes.try_emplace("num_outputs", outputs);
    // A node without a seed gets a negative one of its own, so that no two draw the same numbers.
    if (op.Knows("seed")) attributes.try_emplace("seed", -std::ssize(graph_.values) - 1);
    if (op.upgrade != nullptr) op.upgrade(opset_, attributes);
    if (op.foreign) AdmitFromModel(attributes, folder_, allow_custom_);
  });
  std::vector<std::string> names;
  for (const std::string& output : node.output())
    names.push_back(output.empty() ? output : scopes_.back().prefix + output);
  Items outputs;
  for (const ValueId output : graph_.AddNode(op, name, inputs, attributes, names))
    outputs.push_back(Item::Of(output));
  return outputs;
}

// Returns the data inputs.
std::vector<ValueId> Importer::ReadInputs(const onnx::NodeProto& node, const OpDef& op,
                                          Attributes& attributes) {
  std::vector<std::string> data;
  for (int i = 0; i < node.input_size(); ++i) {
    const std::string_view setting = SettingAt(op, i);
    if (setting.empty()) {
      data.push_back(node.input(i));
    } else if (!node.input(i).empty()) {
      SetAttribute(op, setting,
                   Decide(Find(node.input(i)).tensor(), fmt::format("its {}", setting)),
                   attributes);
    }
  }
  while (data.size() > op.min_inputs && data.back().empty()) data.pop_back();
  std::vector<ValueId> inputs;
  Shape left_out;
  for (size_t place = 0; place < data.size(); ++place) {
    if (!data[place].empty()) {
      inputs.push_back(Find(data[place]).tensor());
    } else if (place < op.min_inputs || op.infer != nullptr) {
      throw InputError("its input {} is left out", place);
    } else {
      left_out.push_back(static_cast<int64_t>(place));
    }
  }
  if (!left_out.empty()) attributes[std::string(kLeftOut)] = left_out;
  return inputs;
}

// Exporters repeat a NonZero for each use of one mask, which is counted only once.
void Importer::Measure(const OpDef& op, const std::string& name, std::vector<ValueId>& inputs,
                       Attributes& attributes) {
  const std::string call =
      fmt::format("{} {} {}", op.measure, fmt::join(inputs, ","), ToString(attributes));
  const std::vector<ValueId> results =
      measured_.contains(call)
          ? measured_[call]
          : graph_.AddNode(*FindOp(op.measure), name + "/size", inputs, attributes);
  attributes["size"] =
      Decide(results[0], "its size", {{Item::kSequence, results}}).ToVector<int64_t>();
  if (bodies_ == 0) measured_[call] = results;
  inputs.insert(inputs.end(), results.begin() + 1, results.end());
}

// Empty if the ancestry's roots are small inputs whose values can be asked for.
std::string Importer::WhyNotFromInputs(const Ancestry& ancestry) const {
  for (const ValueId root : ancestry.roots) {
    const Value& input = graph_.values[root];
    if (input.input && shapes_.value_of && NumElements(input.type.shape) <= kMaxDecidingElements)
      continue;
    return fmt::format(
        R"(it must follow from constants, shapes and inputs of at most {} elements, not from the values of "{}", {})",
        kMaxDecidingElements, input.name, ToString(input.type));
  }
  return "";
}

Tensor Importer::ReadInput(ValueId input, std::string_view what) const {
  const Value& value = graph_.values[input];
  try {
    return shapes_.value_of(value.name, value.type);
  } catch (const InputError& error) {
    throw InputError("input \"{}\" decides {}: {}", value.name, what, error.what());
  }
}

std::optional<Tensor> Importer::DecideFromInputs(ValueId value, std::string_view what) {
  const Ancestry ancestry = AncestryOf(graph_, value);
  if (!WhyNotFromInputs(ancestry).empty()) return std::nullopt;
  for (const ValueId root : ancestry.roots) {
    if (!shapes_.has_values || !shapes_.has_values(graph_.values[root].name)) return std::nullopt;
  }
  if (bodies_ > 0 && !ancestry.roots.empty() && !IsAboutSizes(graph_, ancestry))
    return std::nullopt;
  return Decide(value, what);
}

Tensor Importer::Decide(ValueId value, std::string_view what, const Items& holds) {
  if (const std::optional<Source>& constant = graph_.values[value].constant)
    return ReadWhole(*constant);
  if (const auto known = decided_.find(value); known != decided_.end()) return known->second;
  const Ancestry ancestry = AncestryOf(graph_, value);
  std::string obstacle = WhyNotFromInputs(ancestry);
  const bool splits =
      shapes_.run_stage && !ancestry.roots.empty() && !IsAboutSizes(graph_, ancestry);
  if (obstacle.empty() && !splits) {
    const auto read = [&](ValueId input) { return ReadInput(input, what); };
    if (std::optional<Tensor> tensor = EvaluateConstant(graph_, value, evaluator_, read))
      return *tensor;
    obstacle = "no custom operator and no loop may compute it";
  }
  const std::string name = graph_.values[value].name;
  if (bodies_ > 0)
    throw UnknownInBody(
        fmt::format("\"{}\" decides {}, and can differ from turn to turn", name, what));
  if (!shapes_.run_stage) throw InputError("\"{}\" decides {}, so {}", name, what, obstacle);
  Tensor tensor = shapes_.run_stage(graph_, value, LiveValues(holds));
  NoteDecided(value, tensor);
  return tensor;
}

std::vector<ValueId> Importer::LiveValues(const Items& holds) const {
  std::vector<ValueId> live = ValuesOf(holds);
  std::set<std::string> read;
  for (const Scope& scope : scopes_) NoteReads(*scope.source, scope.position, read);
  for (const Scope& scope : scopes_) {
    for (const Item& item : scope.holds)
      live.insert(live.end(), item.values.begin(), item.values.end());
    for (const std::string& name : read) {
      const auto found = scope.names.find(name);
      if (found != scope.names.end())
        live.insert(live.end(), found->second.values.begin(), found->second.values.end());
    }
  }
  return live;
}

// Later nodes read a constant instead, so that sizes which follow from it need no further stage.
void Importer::NoteDecided(ValueId value, const Tensor& tensor) {
  decided_.emplace(value, tensor);
  if (IsInexact(tensor.type().dtype)) return;  // It may be on the way to a gradient.
  const ValueId constant =
      graph_.AddConstant(graph_.values[value].name + "/known", InMemory(tensor));
  for (Scope& scope : scopes_) {
    for (auto& [name, item] : scope.names) std::ranges::replace(item.values, value, constant);
  }
}

std::optional<std::string> Importer::TryBody(const std::function<void()>& write) {
  const size_t nodes = graph_.nodes.size();
  const size_t scopes = scopes_.size();
  const int bodies = bodies_++;
  std::optional<std::string> reason;
  try {
    write();
  } catch (const UnknownInBody& unknown) {
    reason = unknown.what();
  } catch (const InputError& error) {
    reason = error.what();  // It may lie in a branch that is never taken.
  }
  bodies_ = bodies;
  if (!reason) return reason;
  graph_.nodes.resize(nodes);
  scopes_.resize(scopes);
  return reason;
}

}  // namespace partita
