#include "launch/runtime/draft.h"

#include <algorithm>
#include <span>
#include <utility>

#include "graph/define/composition.h"
#include "graph/passes/gradient.h"
#include "graph/passes/simplify.h"
#include "tensor/error.h"

namespace partita {

namespace {

bool LacksSeed(const Node& node) {
  return node.op->Knows("seed") && FloatAttribute(node.attributes, "seed", 0) < 0;
}

// An operator that takes a seed may still draw nothing, as a Dropout outside training does.
bool NodeDraws(const Graph& graph, const Node& node) {
  if (node.op->draws) return true;
  if (!node.op->Knows("seed") || node.op->expand == nullptr) return false;
  const Graph body = Expand(graph, node);
  return std::ranges::any_of(body.nodes, [&](const Node& part) { return NodeDraws(body, part); });
}

}  // namespace

std::string Draft::Unique(const std::string& name) {
  std::string unique = name;
  while (uses_.contains(unique)) unique = fmt::format("{}_{}", name, ++uses_[name]);
  uses_[unique] = 1;
  return unique;
}

void Draft::NoteSource(size_t first) {
  for (Node& node : std::span(graph_.nodes).subspan(first)) node.source = source_;
}

ValueId Draft::AddInput(const std::string& name, const GlobalTensor& example, Role role,
                        bool movable) {
  const ValueId value = graph_.AddInput(Unique(name), example.type());
  graph_.inputs.back().batch = role == Role::kArgument;
  roles_.push_back(role);
  SetExample(roles_.size() - 1, example, movable);
  return value;
}

void Draft::SetExample(size_t input, const GlobalTensor& example, bool movable) {
  GraphInput& of = graph_.inputs.at(input);
  const bool weight = roles_[input] == Role::kParameter;
  const bool fixed = example.ranks() == ranks_ && !movable;
  of.layout = fixed ? std::optional(example.layout()) : std::nullopt;
  of.kept = weight || movable || example.unread();
  graph_.values[of.value].for_one_run = of.kept && !weight;
  graph_.values[of.value].borrowed = !of.kept && !fixed;
  graph_.values[of.value].steady = weight && family_;
}

void Draft::FeedBack(size_t output, size_t input) {
  GraphInput& state = graph_.inputs.at(input);
  if (output >= graph_.outputs.size() || graph_.outputs[output].overwrites ||
      graph_.type(graph_.outputs[output].value) != graph_.type(state.value)) {
    return;
  }
  graph_.outputs[output].feeds = input;
  state.layout.reset();
  state.kept = true;
  graph_.values[state.value].for_one_run = false;  // The output's way there is priced instead.
  graph_.values[state.value].borrowed = false;
}

void Draft::ClearFeeds() {
  for (GraphOutput& output : graph_.outputs) output.feeds.reset();
}

void Draft::ReadSparingly(std::span<const GlobalTensor> examples) {
  constexpr double kSmallPart = 0.25;
  std::vector<double> read(graph_.values.size());  // The fractions that its readers take, summed.
  for (const GraphOutput& output : graph_.outputs) read[output.value] = 1;
  for (const Node& node : graph_.nodes) {
    std::vector<double> parts(node.inputs.size(), 1);
    for (const auto& [place, reach] : node.rule.reaches) {
      const int64_t size = graph_.type(node.inputs[place.first]).shape[place.second];
      parts[place.first] *= static_cast<double>(SpanOf(size, {.halo = reach}, 0).size()) /
                            static_cast<double>(std::max<int64_t>(size, 1));
    }
    for (size_t i = 0; i < parts.size(); ++i) read[node.inputs[i]] += parts[i];
  }
  for (size_t i = 0; i < examples.size(); ++i) {
    GraphInput& input = graph_.inputs[i];
    if (examples[i].unread() && roles_[i] != Role::kParameter && read[input.value] <= kSmallPart)
      input.kept = false;
  }
}

ValueId Draft::AddConstant(const Tensor& value) {
  return AddStored("constant", InMemory(value));
}

ValueId Draft::AddStored(const std::string& name, const Source& source) {
  return graph_.AddConstant(Unique(name), source);
}

std::vector<ValueId> Draft::AddNode(const std::string& op, const std::string& name,
                                    const std::vector<ValueId>& operands, Attributes attributes) {
  const OpDef* definition = FindOp(op);
  if (definition == nullptr) throw InputError("there is no operator {}", op);
  const size_t first = Mark();
  std::vector<ValueId> outputs =
      graph_.AddNode(*definition, Unique(name), operands, std::move(attributes));
  NoteSource(first);
  return outputs;
}

void Draft::PinLast(Strategy strategy, std::string origin) {
  strategies_.push_back({EscapeGlob(graph_.nodes.at(graph_.nodes.size() - 1).name),
                         std::move(strategy), std::move(origin)});
}

std::string Draft::AddCallback(const std::string& name, Callback callback) {
  std::string func = fmt::format("{}#{}", name, callbacks_.size());
  callbacks_[func] = std::move(callback);
  return func;
}

void Draft::AddOutput(ValueId value, std::optional<ValueId> overwrites) {
  if (!overwrites) {
    graph_.AddOutput(fmt::format("output{}", graph_.outputs.size()), value);
    return;
  }
  const auto input = std::ranges::find(graph_.inputs, *overwrites, &GraphInput::value);
  graph_.AddOutput(graph_.values[*overwrites].name, value, input - graph_.inputs.begin());
}

std::vector<ValueId> Draft::AddGradients(const std::string& name,
                                         const std::vector<ValueId>& losses,
                                         const std::vector<ValueId>& sources, size_t first) {
  const size_t request = Mark();
  std::vector<ValueId> gradients = RequestGradients(graph_, Unique(name), losses, sources, first);
  NoteSource(request);
  return gradients;
}

void Draft::Recompute(size_t first) {
  for (Node& node : std::span(graph_.nodes).subspan(first))
    node.recompute = static_cast<int>(first) + 1;
}

void Draft::MakeBprop(size_t first, std::vector<ValueId> seeds,
                      std::vector<std::optional<ValueId>> gradients) {
  const std::span<const Node> taken = std::span(graph_.nodes).subspan(first);
  if (std::ranges::any_of(taken, IsGradientRequest)) throw InputError("a bprop cannot call grad");
  graph_.nodes.at(first - 1).bprop = std::make_shared<Bprop>(
      Bprop{std::move(seeds), {taken.begin(), taken.end()}, std::move(gradients)});
  graph_.nodes.resize(first);
}

ValueId Draft::AddSeed(ValueId output) {
  graph_.values.push_back({Unique("dout"), graph_.type(output)});
  return graph_.values.size() - 1;
}

void Draft::DrawFrom(ValueId key, size_t first) {
  for (Node& node : std::span(graph_.nodes).subspan(first)) {
    if (!LacksSeed(node)) continue;
    node.attributes["seed"] = draws_++;
    node.key = key;
  }
}

bool Draft::Draws(size_t first, bool only_unseeded) const {
  return std::ranges::any_of(std::span(graph_.nodes).subspan(first), [&](const Node& node) {
    return (!only_unseeded || LacksSeed(node)) && NodeDraws(graph_, node);
  });
}

std::vector<ValueId> Draft::AddModel(Graph model, const std::string& prefix,
                                     const std::map<std::string, ValueId>& operands,
                                     std::vector<StrategyEntry> strategies) {
  // A second call of a model gets a scope of its own.
  const std::string unique = Unique(prefix + "/");
  const std::string scope = unique == "/" ? "" : unique + (unique.ends_with('/') ? "" : "/");
  // What only decided a shape is no longer needed, but a strategy may name it.
  if (strategies.empty()) RemoveUnused(model);
  std::vector<bool> used(model.values.size());
  for (const Node& node : model.nodes) {
    for (const ValueId id : node.inputs) used[id] = true;
    for (const ValueId id : node.outputs) used[id] = true;
  }
  for (const GraphOutput& output : model.outputs) used[output.value] = true;
  std::vector<ValueId> outer;
  for (Value& value : model.values) {
    const bool given = value.input || (value.constant && operands.contains(value.name));
    outer.push_back(given ? operands.at(value.name) : graph_.values.size());
    if (given || !used[outer.size() - 1]) continue;
    uses_.try_emplace(value.name.insert(0, scope), 1);
    graph_.values.push_back(std::move(value));
  }
  for (Node& node : model.nodes) {
    uses_.try_emplace(node.name.insert(0, scope), 1);
    node.source = source_;
    for (ValueId& id : node.inputs) id = outer[id];
    for (ValueId& id : node.outputs) id = outer[id];
    graph_.nodes.push_back(std::move(node));
  }
  for (StrategyEntry& entry : strategies) {
    entry.match.insert(0, EscapeGlob(scope));
    strategies_.push_back(std::move(entry));
  }
  std::vector<ValueId> outputs;
  for (const GraphOutput& output : model.outputs) outputs.push_back(outer[output.value]);
  return outputs;
}

void Draft::KeepOnlyInputs() {
  const Graph whole = std::exchange(graph_, {});
  for (GraphInput input : whole.inputs) {
    graph_.values.push_back(whole.values[input.value]);
    input.value = graph_.values.size() - 1;
    graph_.inputs.push_back(std::move(input));
  }
  uses_.clear();
}

std::string Draft::DescribeInput(size_t input) const {
  return fmt::format("{} \"{}\"", roles_[input] == Role::kParameter ? "Parameter" : "input",
                     graph_.values[graph_.inputs[input].value].name);
}

}  // namespace partita
