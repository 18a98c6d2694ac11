#include "launch/runtime/draft.h"

#include <algorithm>
#include <span>
#include <utility>

#include <ranges>
#include "graph/control/batch.h"
#include "graph/passes/gradient.h"
#include "graph/passes/simplify.h"
#include "launch/runtime/annotations.h"
#include "planner/strategy/matcher.h"
#include "tensor/error.h"

namespace partita {

std::string Draft::Unique(const std::string& name) {
  std::string unique = name;
  while (uses_.contains(unique)) unique = fmt::format("{}_{}", name, ++uses_[name]);
  uses_[unique] = 1;
  return unique;
}

void Draft::NoteSource(size_t first) {
  for (Node& node : std::span(graph_.nodes).subspan(first)) node.source = source_;
}

void Draft::CheckVisible(const std::vector<ValueId>& values) const {
  for (const ValueId value : values) {
    if (!inside_bodies_.contains(value)) continue;
    throw InputError(
        "\"{}\" was made inside a loop, a branch or vmap, and is used outside; return it from "
        "there",
        graph_.values[value].name);
  }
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

ValueId Draft::AddConstant(const Tensor& value) { return AddStored("constant", InMemory(value)); }

ValueId Draft::AddStored(const std::string& name, const Source& source) {
  return graph_.AddConstant(Unique(name), source);
}

std::vector<ValueId> Draft::AddNode(const std::string& op, const std::string& name,
                                    const std::vector<ValueId>& operands, Attributes attributes) {
  CheckVisible(operands);
  const size_t first = Mark();
  std::vector<ValueId> outputs =
      graph_.AddNode(OpNamed(op), Unique(name), operands, std::move(attributes));
  NoteSource(first);
  return outputs;
}

// The node may yet be dropped, with a body that is traced a second time.
void Draft::PinLast(Strategy strategy, std::string origin) {
  strategies_.push_back({EscapeGlob(graph_.nodes.at(graph_.nodes.size() - 1).name),
                         std::move(strategy), std::move(origin), /*optional=*/true});
}

std::string Draft::AddCallback(const std::string& name, Callback callback) {
  std::string func = fmt::format("{}#{}", name, callbacks_.size());
  callbacks_[func] = std::move(callback);
  return func;
}

void Draft::AddOutput(ValueId value, std::optional<ValueId> overwrites) {
  CheckVisible({value});
  if (!overwrites) {
    graph_.AddOutput(fmt::format("output{}", graph_.outputs.size()), value);
    return;
  }
  const auto input = std::ranges::find(graph_.inputs, *overwrites, &GraphInput::value);
  graph_.AddOutput(graph_.values[*overwrites].name, value, input - graph_.inputs.begin());
}

std::vector<ValueId> Draft::AddGradients(const std::string& name,
                                         const std::vector<ValueId>& losses,
                                         const std::vector<ValueId>& sources, size_t first,
                                         const std::vector<ValueId>& seeds) {
  const size_t request = Mark();
  std::vector<ValueId> gradients =
      RequestGradients(graph_, Unique(name), losses, sources, first, seeds);
  NoteSource(request);
  return gradients;
}

void Draft::Recompute(size_t first) {
  for (Node& node : std::span(graph_.nodes).subspan(first))
    node.recompute = static_cast<int>(first) + 1;
}

void Draft::AddLowRank(size_t first, const std::string& result, ValueId down, ValueId up) {
  const auto excess = [&](const Node& node) {
    const std::string& name = graph_.values[node.outputs[0]].name;
    return name == result || name.ends_with("/" + result) ? name.size() : SIZE_MAX;
  };
  const auto found = std::ranges::min_element(graph_.nodes | std::views::drop(first), {}, excess);
  if (found == graph_.nodes.end() || excess(*found) == SIZE_MAX) return;
  const auto place = found - graph_.nodes.begin();
  const auto end = std::ssize(graph_.nodes);
  const ValueId x = found->inputs[0];
  const ValueId sum = found->outputs[0];
  graph_.values.push_back({graph_.values[sum].name + "/frozen", graph_.type(sum)});
  const ValueId frozen = found->outputs[0] = graph_.values.size() - 1;
  const auto apply = [&](const char* op, const char* part, const std::vector<ValueId>& inputs,
                         const Attributes& attributes = {}) {
    const ValueId value =
        graph_.Apply(op, Unique(graph_.nodes[place].name + part), inputs, attributes);
    graph_.nodes.back().source = graph_.nodes[place].source;
    return value;
  };
  const auto like = [&](ValueId value, ValueId other) {
    const DType dtype = graph_.type(other).dtype;
    return graph_.type(value).dtype == dtype
               ? value
               : apply("Cast", "/lora_cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
  };
  const ValueId narrowed = apply("MatMul", "/lora_down", {x, like(down, sum)});
  apply("Add", "/lora", {frozen, apply("MatMul", "/lora_up", {narrowed, like(up, sum)})});
  graph_.nodes.back().outputs = {sum};
  std::rotate(graph_.nodes.begin() + place + 1, graph_.nodes.begin() + end, graph_.nodes.end());
}

void Draft::PinToStage(size_t first, int stage) {
  for (Node& node : std::span(graph_.nodes).subspan(first)) {
    if (!node.stage) node.stage = StagePin{stage, /*entry=*/SIZE_MAX};
  }
}

void Draft::MakeBprop(size_t first, std::vector<ValueId> seeds,
                      std::vector<std::optional<ValueId>> gradients) {
  const std::span<const Node> taken = std::span(graph_.nodes).subspan(first);
  if (std::ranges::any_of(taken, IsGradientRequest)) throw InputError("a bprop cannot call grad");
  graph_.nodes.at(first - 1).bprop = std::make_shared<Bprop>(
      Bprop{std::move(seeds), {taken.begin(), taken.end()}, std::move(gradients)});
  graph_.nodes.resize(first);
}

ValueId Draft::AddSeed(ValueId output) { return AddPlaceholder("dout", graph_.type(output)); }

ValueId Draft::AddPlaceholder(const std::string& name, const TensorType& type) {
  return graph_.AddPlaceholder(Unique(name), type);
}

Extracted Draft::TakeBodies(const std::vector<Sketch>& sketches) {
  std::set<ValueId> inside;
  for (Node& node : std::span(graph_.nodes).subspan(sketches.at(0).first_node)) {
    node.keeps_name = true;
    inside.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const Sketch& sketch : sketches)
    inside.insert(sketch.arguments.begin(), sketch.arguments.end());
  Extracted extracted = Extract(graph_, sketches);
  inside_bodies_.merge(inside);
  CheckVisible(extracted.captured);
  return extracted;
}

std::vector<std::pair<ValueId, bool>> Draft::AddBatched(const Graph& body,
                                                        const std::vector<ValueId>& operands,
                                                        size_t batched, int64_t size,
                                                        bool own_draws) {
  Samples inputs;
  for (const ValueId operand : operands)
    inputs.push_back({{graph_, operand}, inputs.size() < batched});
  const size_t first = Mark();
  std::vector<std::pair<ValueId, bool>> outputs;
  for (const Sample& output : partita::AddBatched(graph_, body, inputs, {size, own_draws}))
    outputs.emplace_back(output.term.value(), output.batched);
  for (Node& node : std::span(graph_.nodes).subspan(first)) {
    node.name = Unique("vmap/" + node.name);
    node.recompute = 0;
    for (size_t i = 0; i < node.outputs.size(); ++i)
      graph_.values[node.outputs[i]].name = i == 0 ? node.name : fmt::format("{}:{}", node.name, i);
  }
  return outputs;
}

Draft::Split Draft::DraftOf(Stage stage, bool last) const {
  Draft draft(name_, ranks_, family_);
  draft.graph_ = std::move(stage.graph);
  draft.strategies_ = ForStageOf(graph_, last, strategies_);
  draft.callbacks_ = callbacks_;
  draft.roles_ = roles_;
  draft.roles_.resize(draft.graph_.inputs.size(), Role::kArgument);
  if (!last) draft.decides_ = draft.graph_.outputs[0].name;
  return {std::move(draft), std::move(stage.given), std::move(stage.results)};
}

Draft::Split Draft::NextStage(ValueId wanted, const std::vector<ValueId>& live) {
  return DraftOf(stages_.Next(graph_, wanted, live), /*last=*/false);
}

Draft::Split Draft::LastStage() const { return DraftOf(stages_.Last(graph_), /*last=*/true); }

void Draft::DrawFrom(ValueId key, size_t first, bool only_in_bodies) {
  for (Node& node : std::span(graph_.nodes).subspan(first)) {
    const bool nested = node.op->control == Control::kNested;
    if ((only_in_bodies && !nested) ||
        !(nested ? partita::Draws(graph_, node, /*only_unseeded=*/true) : LacksSeed(node)))
      continue;
    if (!nested) node.attributes["seed"] = draws_++;
    node.key = key;
  }
}

bool Draft::Draws(size_t first, bool only_unseeded, bool only_in_bodies) const {
  return std::ranges::any_of(std::span(graph_.nodes).subspan(first), [&](const Node& node) {
    return (!only_in_bodies || node.op->control == Control::kNested) &&
           partita::Draws(graph_, node, only_unseeded);
  });
}

std::vector<ValueId> Draft::AddModel(Model model, const std::string& prefix,
                                     const std::map<std::string, ValueId>& operands) {
  ModelCopy copy(*this, prefix, operands, std::move(model.strategies));
  return copy.Finish(std::move(model));
}

Draft::ModelCopy::ModelCopy(Draft& draft, const std::string& prefix,
                            std::map<std::string, ValueId> operands,
                            std::vector<StrategyEntry> strategies)
    : draft_(draft), operands_(std::move(operands)), has_strategies_(!strategies.empty()) {
  // A second call of a model gets a scope of its own.
  const std::string unique = draft.Unique(prefix + "/");
  scope_ = unique == "/" ? "" : unique + (unique.ends_with('/') ? "" : "/");
  AddStrategies(std::move(strategies));
}

void Draft::ModelCopy::AddStrategies(std::vector<StrategyEntry> strategies) {
  for (StrategyEntry& entry : strategies) {
    entry.match.insert(0, EscapeGlob(scope_));
    draft_.strategies_.push_back(std::move(entry));
  }
}

ValueId Draft::ModelCopy::Outer(const Graph& model, ValueId value) {
  const auto [entry, added] = outer_.try_emplace(value, draft_.graph_.values.size());
  const Value& own = model.values[value];
  if (!added) return entry->second;
  if (own.input || (own.constant && operands_.contains(own.name)))
    return entry->second = operands_.at(own.name);
  draft_.uses_.try_emplace(draft_.graph_.values.emplace_back(own).name.insert(0, scope_), 1);
  return entry->second;
}

void Draft::ModelCopy::CatchUp(const Graph& model) {
  for (; copied_ < model.nodes.size(); ++copied_) {
    Node& node = draft_.graph_.nodes.emplace_back(model.nodes[copied_]);
    draft_.uses_.try_emplace(node.name.insert(0, scope_), 1);
    node.source = draft_.source_;
    RenameValues(node, [&](ValueId id) { return Outer(model, id); });
  }
}

std::vector<ValueId> Draft::ModelCopy::Finish(Model loaded) {
  Graph& model = loaded.graph;
  if (loaded.parsed)
    AddStrategies(PinsOfModel(*loaded.parsed, model, draft_.ranks_->size(), draft_.warnings_));
  // What only decided a shape is no longer needed, but a strategy may name it.
  if (!has_strategies_ && copied_ == 0) RemoveUnused(model);
  CatchUp(model);
  std::vector<ValueId> outputs;
  for (const GraphOutput& output : model.outputs) outputs.push_back(Outer(model, output.value));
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
