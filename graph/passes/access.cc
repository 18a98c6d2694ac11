#include "graph/passes/access.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace partita {

// No two dimensions of this window are adjacent: what can be viewed here can be viewed anywhere.
bool ViewsAnyStrides(const Node& node, const Shape& input, const Shape& output) {
  Window gapped = {input, Shape(input.size())};
  for (size_t d = 0; d < input.size(); ++d) gapped.strides[d] = static_cast<int64_t>(d) + 2;
  return node.op->view(gapped, output, node.attributes).has_value();
}

void MarkViews(Graph& graph) {
  std::vector<bool> delivered(graph.values.size());
  for (const GraphOutput& output : graph.outputs) delivered[output.value] = true;
  // Whether the value is all of an intermediate's memory, which an output can then take over.
  std::vector<bool> owns(graph.values.size());
  for (Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) owns[output] = true;
    if (node.op->view == nullptr) continue;
    const Value& input = graph.values[node.inputs[0]];
    Value& output = graph.values[node.outputs[0]];
    const Shape& from = input.type.shape;
    const Shape& to = output.type.shape;
    node.copies = input.strided && !ViewsAnyStrides(node, from, to);
    output.strided = (input.strided && !node.copies) ||
                     !IsDense(node.op->view(DenseWindow(from), to, node.attributes).value());
    owns[node.outputs[0]] = (node.copies || owns[node.inputs[0]]) && !output.strided &&
                            NumElements(from) == NumElements(to);
    if (delivered[node.outputs[0]] && !owns[node.outputs[0]]) node.copies = true;
  }
}

void ShareHalos(Graph& graph) {
  constexpr double kWidest = 16;  // Readers that lie further apart share too little.
  // The readers of one dimension of a value, with loops of one size and stride.
  using Family = std::tuple<ValueId, size_t, int64_t, double>;
  const auto for_each_reader = [&](const auto& visit) {
    for (Node& node : graph.nodes) {
      for (const auto& [place, reach] : node.rule.reaches) {
        if (reach.copied) continue;
        visit(node, place, reach,
              Family(node.inputs[place.first], place.second, reach.size, reach.stride));
      }
    }
  };
  std::map<Family, Reach> widest;
  for_each_reader([&](Node& /*node*/, const auto& /*place*/, const Reach& reach, Family family) {
    Reach& all = widest.try_emplace(family, reach).first->second;
    all.first = std::min(all.first, reach.first);
    all.last = std::max(all.last, reach.last);
  });
  for_each_reader([&](Node& node, const auto& place, const Reach& reach, Family family) {
    const Reach& all = widest.at(family);
    const double width = all.last - all.first;
    if (all != reach && width <= std::min(kWidest, static_cast<double>(reach.size) / 4))
      node.shared_reaches[place] = all;
  });
}

}  // namespace partita
