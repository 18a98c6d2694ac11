#include "graph/passes/simplify.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/define/composition.h"
#include "graph/passes/access.h"
#include "tensor/error.h"

namespace partita {
namespace {

// Constants up to this size are folded. That covers arithmetic on shapes, and leaves weights
// unread.
constexpr int64_t kMaxFoldedElements = 256;

std::span<const ValueId> ValueInputs(const Node& node) {
  return std::span(node.inputs).first(std::min(node.inputs.size(), node.op->value_inputs));
}

std::optional<Source> ViewOf(const Graph& graph, const Node& node, Source input) {
  const std::optional<Window> window =
      node.op->view(input.window, graph.type(node.outputs[0]).shape, node.attributes);
  if (!window) return std::nullopt;
  input.window = *window;
  return input;
}

std::vector<Source> Evaluate(const Graph& graph, const Node& node,
                             const std::vector<Source>& inputs, const Evaluator& evaluator) {
  std::vector<Source> outputs;
  if (IsComposition(graph, node)) {
    Graph body = Expand(graph, node);
    for (size_t i = 0; i < inputs.size(); ++i)
      body.values[body.inputs[i].value].constant = inputs[i];
    for (const GraphOutput& output : body.outputs) {
      outputs.push_back(InMemory(EvaluateConstant(body, output.value, evaluator).value()));
    }
    return outputs;
  }
  if (node.op->view != nullptr) {
    if (const std::optional<Source> view = ViewOf(graph, node, inputs[0])) return {*view};
    return {ViewOf(graph, node, InMemory(ReadWhole(inputs[0]))).value()};
  }
  std::vector<Tensor> tensors;
  for (const Source& input : inputs) tensors.push_back(ReadWhole(input));
  try {
    for (const Tensor& output : evaluator(node, tensors, graph.types(node.outputs))) {
      outputs.push_back(InMemory(output));
    }
  } catch (const InputError& error) {
    throw InputError("{}: {}", Describe(node), error.what());
  }
  return outputs;
}

bool CanEvaluate(const Graph& graph, const Node& node) {
  if (node.op->foreign || node.op->control != Control::kNone || node.key) return false;
  if (!IsComposition(graph, node)) return true;
  const Graph body = Expand(graph, node);
  return std::ranges::all_of(body.nodes, [&](const Node& part) { return CanEvaluate(body, part); });
}

bool Fold(Graph& graph, const Node& node, const Evaluator& evaluator) {
  if (node.op->foreign || node.op->control != Control::kNone) return false;
  std::vector<Source> inputs;
  for (const ValueId input : node.inputs) {
    const std::optional<Source>& constant = graph.values[input].constant;
    if (!constant || graph.values[input].tied) return false;
    inputs.push_back(*constant);
  }
  // A constant is loaded dense, so a broadcast of one is cheaper as a view at run time.
  if (node.op->view != nullptr && graph.type(node.outputs[0]).bytes() <= inputs[0].type().bytes()) {
    graph.values[node.outputs[0]].constant = ViewOf(graph, node, inputs[0]);
    if (graph.values[node.outputs[0]].constant) return true;
  }
  const auto small = [&](ValueId id) {
    return NumElements(graph.type(id).shape) <= kMaxFoldedElements;
  };
  if (!std::ranges::all_of(node.inputs, small) || !std::ranges::all_of(node.outputs, small)) {
    return false;
  }
  const std::vector<Source> outputs = Evaluate(graph, node, inputs, evaluator);
  for (size_t i = 0; i < outputs.size(); ++i) graph.values[node.outputs[i]].constant = outputs[i];
  return true;
}

// Marks the nodes that the `used` values need, and their inputs. Returns whether it has marked any
// anew. A loop's next state is needed if the state is, and its markers if anything inside is.
bool MarkNeeded(const Graph& graph, std::vector<bool>& used, std::vector<bool>& needed) {
  struct Loop {
    size_t end = 0;
    bool needed = false;
  };
  std::vector<Loop> around(1);
  bool marked = false;
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    const Control control = node.op->control;
    if (control == Control::kEnd) around.push_back({n});
    bool wanted =
        node.pin || std::ranges::any_of(node.outputs, [&](ValueId id) { return used[id]; });
    if (control == Control::kNext) wanted = used[node.lead.value().leader];
    if (control == Control::kTest || control == Control::kStart) wanted = around.back().needed;
    if (control == Control::kStart) {
      needed[around.back().end] = wanted;
      around.pop_back();
    }
    if (!wanted) continue;
    around.back().needed = true;
    marked = marked || !needed[n];
    needed[n] = true;
    for (const ValueId input : node.inputs) used[input] = true;
  }
  return marked;
}

}  // namespace

void RemoveUnused(Graph& graph) {
  std::vector<bool> used(graph.values.size());
  for (const GraphOutput& output : graph.outputs) used[output.value] = true;
  std::vector<bool> needed(graph.nodes.size());
  while (MarkNeeded(graph, used, needed)) {
  }
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (size_t n = 0; n < nodes.size(); ++n) {
    if (needed[n]) graph.nodes.push_back(std::move(nodes[n]));
  }
}

Ancestry AncestryOf(const Graph& graph, ValueId value) {
  Ancestry ancestry;
  std::set<ValueId> roots;
  std::set<ValueId> unknown;
  const auto need = [&](ValueId id) {
    if (!graph.values[id].constant) (graph.values[id].input ? roots : unknown).insert(id);
  };
  need(value);
  for (size_t n = graph.nodes.size(); n-- > 0 && !unknown.empty();) {
    size_t supplied = 0;
    for (const ValueId output : graph.nodes[n].outputs) supplied += unknown.erase(output);
    if (supplied == 0) continue;
    ancestry.nodes.push_back(&graph.nodes[n]);
    std::ranges::for_each(ValueInputs(graph.nodes[n]), need);
  }
  std::ranges::reverse(ancestry.nodes);
  roots.merge(unknown);
  ancestry.roots.assign(roots.begin(), roots.end());
  return ancestry;
}

std::optional<Tensor> EvaluateConstant(const Graph& graph, ValueId value,
                                       const Evaluator& evaluator, const InputReader& read_input) {
  const Ancestry ancestry = AncestryOf(graph, value);
  if ((!ancestry.roots.empty() && !read_input) ||
      !std::ranges::all_of(ancestry.nodes,
                           [&](const Node* node) { return CanEvaluate(graph, *node); }))
    return std::nullopt;
  std::map<ValueId, Source> known;
  for (const ValueId input : ancestry.roots) known.emplace(input, InMemory(read_input(input)));
  const auto source_of = [&](ValueId id) {
    const std::optional<Source>& constant = graph.values[id].constant;
    return constant ? *constant : known.at(id);
  };
  for (const Node* node : ancestry.nodes) {
    std::vector<Source> inputs;
    for (const ValueId input : ValueInputs(*node)) inputs.push_back(source_of(input));
    const std::vector<Source> outputs = Evaluate(graph, *node, inputs, evaluator);
    for (size_t i = 0; i < outputs.size(); ++i) known.emplace(node->outputs[i], outputs[i]);
  }
  return ReadWhole(source_of(value));
}

void Simplify(Graph& graph, const Evaluator& evaluator) {
  RemoveUnused(graph);
  std::vector<ValueId> replacement(graph.values.size());
  std::iota(replacement.begin(), replacement.end(), 0);
  // An Identity straight from an input stays, or that path would have no operator to cut.
  std::vector<bool> computed(graph.values.size());
  std::set<ValueId> delivered;
  for (const GraphOutput& output : graph.outputs) delivered.insert(output.value);

  std::vector<Node> kept;
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) input = replacement[input];
    if (!node.pin && Fold(graph, node, evaluator)) continue;
    if (!node.pin && node.op->identity &&
        (computed[node.inputs[0]] || !delivered.contains(node.outputs[0]))) {
      replacement[node.outputs[0]] = node.inputs[0];
      continue;
    }
    for (const ValueId output : node.outputs) computed[output] = true;
    kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
  for (GraphOutput& output : graph.outputs) output.value = replacement[output.value];
  MergeSlicesIntoConcats(graph);
  RemoveUnused(graph);
}

}  // namespace partita
