#include "graph/passes/round_trips.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace partita {
namespace {

bool MayChange(const Node& node) {
  const auto on_purpose = [](std::string_view op) { return FindOp(op)->rounds_on_purpose; };
  return !node.differentiated && !node.lead && std::ranges::none_of(node.part_of, on_purpose);
}

class RoundTrips {
 public:
  explicit RoundTrips(Graph& graph)
      : graph_(graph), unrounded_(graph.values.size()), needed_narrow_(graph.values.size()) {
    for (const GraphOutput& output : graph.outputs) needed_narrow_[output.value] = true;
    for (const Node& node : std::views::reverse(graph.nodes)) {
      if (Widens(node) || (Moves(node) && !needed_narrow_[node.outputs[0]])) continue;
      for (const ValueId input : node.inputs) needed_narrow_[input] = true;
    }
  }

  void Skip() && {
    std::vector<ValueId> replacement(graph_.values.size());
    std::iota(replacement.begin(), replacement.end(), 0);
    for (Node& node : std::exchange(graph_.nodes, {})) {
      for (ValueId& input : node.inputs) input = replacement[input];
      const ValueId output = node.outputs[0];
      if (Rounds(node)) unrounded_[output] = node.inputs[0];
      if (Widens(node)) replacement[output] = unrounded_[node.inputs[0]].value_or(output);
      if (Moves(node) && !needed_narrow_[output] && HasUnroundedInputs(node)) {
        AddInFloat32(std::move(node));
      } else {
        graph_.nodes.push_back(std::move(node));
      }
    }
  }

 private:
  bool IsNarrow(ValueId value) const { return IsHalf(graph_.type(value).dtype); }

  // A Cast that an operator has among its parts only so that it can compute in float32.
  bool IsIncidentalCast(const Node& node, ValueId wide, ValueId narrow) const {
    return !node.part_of.empty() && MayChange(node) && (!node.pin || node.pin->outputs.empty()) &&
           IsNarrow(narrow) && graph_.type(wide).dtype == DType::kFloat32;
  }
  bool Rounds(const Node& node) const {
    return node.op->name == "Cast" && IsIncidentalCast(node, node.inputs[0], node.outputs[0]);
  }
  bool Widens(const Node& node) const {
    return node.op->name == "Cast" && IsIncidentalCast(node, node.outputs[0], node.inputs[0]);
  }

  // Whether each element of its output is one of its 16-bit inputs' elements.
  bool Moves(const Node& node) const {
    const std::string_view op = node.op->name;
    return IsNarrow(node.outputs[0]) && MayChange(node) &&
           (node.op->view != nullptr || op == "Concat" || op == "Where" ||
            (op == "Cast" && graph_.type(node.inputs[0]) == graph_.type(node.outputs[0])));
  }

  // At least one has, and the others are constant numbers, whose Casts are then folded.
  bool HasUnroundedInputs(const Node& node) const {
    const auto has = [&](ValueId id) { return IsNarrow(id) && unrounded_[id]; };
    return std::ranges::any_of(node.inputs, has) &&
           std::ranges::all_of(node.inputs, [&](ValueId id) {
             return !IsNarrow(id) || has(id) ||
                    (graph_.values[id].constant && NumElements(graph_.type(id).shape) == 1);
           });
  }

  // The node keeps its name and its pin. Its old output is rounded from its new one, by a Cast that
  // is cut as the node is, and that strategies therefore need not know.
  void AddInFloat32(Node node) {
    const auto float32 = static_cast<int64_t>(DType::kFloat32);
    for (ValueId& input : node.inputs) {
      if (!IsNarrow(input)) continue;
      input = unrounded_[input]
                  ? *unrounded_[input]
                  : graph_.Apply("Cast", node.name + "/wide", {input}, {{"to", float32}});
    }
    if (node.op->name == "Cast") node.attributes["to"] = float32;
    const ValueId narrow = std::exchange(node.outputs[0], graph_.values.size());
    Value wide = graph_.values[narrow];
    const DType dtype = std::exchange(wide.type.dtype, DType::kFloat32);
    graph_.values.push_back(std::move(wide));
    unrounded_[narrow] = node.outputs[0];
    const std::string name = node.name + "/rounded";
    Lead lead = {node.outputs[0], node.rule.outputs[0]};
    graph_.nodes.push_back(std::move(node));
    graph_.Apply("Cast", name, {*unrounded_[narrow]}, {{"to", static_cast<int64_t>(dtype)}});
    graph_.nodes.back().outputs = {narrow};
    graph_.nodes.back().lead = std::move(lead);
  }

  Graph& graph_;
  std::vector<std::optional<ValueId>> unrounded_;  // For a narrow value, what it is rounded from.
  std::vector<bool> needed_narrow_;                // Something reads it in 16 bits.
};

}  // namespace

void SkipRoundTrips(Graph& graph) { RoundTrips(graph).Skip(); }

}  // namespace partita
