#include "launch/embedded/draft.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"

namespace partita {

std::string Draft::Unique(const std::string& name) {
  std::string unique = name;
  while (uses_.contains(unique)) unique = fmt::format("{}_{}", name, ++uses_[name]);
  uses_[unique] = 1;
  return unique;
}

ValueId Draft::AddInput(const std::string& name, const GlobalTensor& example, Role role,
                        bool movable) {
  const bool fixed = example.ranks() == ranks_ && !movable;
  const ValueId value = graph_.AddInput(Unique(name), example.type(),
                                        fixed ? std::optional(example.layout()) : std::nullopt);
  graph_.inputs.back().kept = role == Role::kParameter || example.unread();
  graph_.inputs.back().batch = role == Role::kArgument;
  roles_.push_back(role);
  return value;
}

ValueId Draft::AddConstant(const Tensor& value) {
  return graph_.AddConstant(Unique("constant"), InMemory(value));
}

std::vector<ValueId> Draft::AddNode(const std::string& op, const std::string& name,
                                    const std::vector<ValueId>& operands, Attributes attributes) {
  const OpDef* definition = FindOp(op);
  if (definition == nullptr) throw InputError("there is no operator {}", op);
  return graph_.AddNode(*definition, Unique(name), operands, std::move(attributes));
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

void Draft::AddOutput(ValueId value) {
  graph_.AddOutput(fmt::format("output{}", graph_.outputs.size()), value);
}

std::vector<ValueId> Draft::AddModel(Graph model, const std::string& prefix,
                                     const std::map<std::string, ValueId>& operands,
                                     std::vector<StrategyEntry> strategies) {
  // A second call of a model gets a scope of its own.
  const std::string unique = Unique(prefix + "/");
  const std::string scope = unique == "/" ? "" : unique + (unique.ends_with('/') ? "" : "/");
  std::vector<ValueId> outer;
  for (Value& value : model.values) {
    outer.push_back(value.input ? operands.at(value.name) : graph_.values.size());
    if (value.input) continue;
    uses_.try_emplace(value.name.insert(0, scope), 1);
    graph_.values.push_back(std::move(value));
  }
  for (Node& node : model.nodes) {
    uses_.try_emplace(node.name.insert(0, scope), 1);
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

std::string Draft::DescribeInput(size_t input) const {
  return fmt::format("{} \"{}\"", roles_[input] == Role::kParameter ? "Parameter" : "input",
                     graph_.values[graph_.inputs[input].value].name);
}

}  // namespace partita
