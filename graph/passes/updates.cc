#include "graph/passes/updates.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <utility>
#include <vector>

namespace partita {
namespace {

using Weights = std::vector<std::optional<ValueId>>;

// For each node, the weight in whose update it takes part. A sum over a gradient does too.
Weights WeightsOfNodes(const Graph& graph) {
  std::vector<ValueId> family(graph.values.size());
  std::iota(family.begin(), family.end(), 0);
  const auto root = [&](ValueId id) {
    while (family[id] != id) id = family[id] = family[family[id]];
    return id;
  };
  const auto is_free = [](const Node& node, Tiling tiling) {
    return node.op->tiling == tiling && !node.differentiated && !node.pin;
  };
  for (const Node& node : graph.nodes) {
    if (!is_free(node, Tiling::kPointwise)) continue;
    const Shape& shape = graph.type(node.outputs[0]).shape;
    for (const ValueId input : node.inputs) {
      if (graph.type(input).shape == shape && NumElements(shape) > 1)
        family[root(input)] = root(node.outputs[0]);
    }
  }
  Weights of_family(family.size());
  for (const GraphOutput& output : graph.outputs) {
    std::optional<ValueId>& weight = of_family[root(output.value)];
    if (output.overwrites && !weight) weight = graph.inputs[*output.overwrites].value;
  }
  Weights weights;
  for (const Node& node : graph.nodes) {
    weights.push_back(is_free(node, Tiling::kPointwise) ? of_family[root(node.outputs[0])]
                      : is_free(node, Tiling::kRows)    ? of_family[root(node.inputs[0])]
                                                        : std::nullopt);
  }
  return weights;
}

// For each node, the node that it is to run right after. That is one of those before `end`.
std::vector<size_t> PlacesBehind(const Graph& graph, size_t end) {
  constexpr size_t kOpen = SIZE_MAX;
  const Weights weights = WeightsOfNodes(graph);
  std::vector<ValueId> viewed(graph.values.size());
  std::iota(viewed.begin(), viewed.end(), 0);
  std::vector<size_t> last_read(viewed.size());
  std::vector<size_t> made(viewed.size(), kOpen);
  std::vector<size_t> places(graph.nodes.size(), kOpen);
  // No weight changes before the whole forward pass, and all of the user's code, has succeeded.
  const std::vector<bool> fallible = FallibleNodes(graph);
  size_t earliest = 0;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    if (node.op->view != nullptr) viewed[node.outputs[0]] = viewed[node.inputs[0]];
    if (n < end) {
      places[n] = n;
      for (const ValueId input : node.inputs) last_read[viewed[input]] = n;
      if (fallible[n]) earliest = n;
    }
    for (const ValueId input : node.inputs) {
      if (n < end || made[input] == kOpen) continue;
      const std::optional<ValueId>& weight = weights[n];
      places[n] = std::max({places[n] == kOpen ? 0 : places[n], made[input], earliest,
                            weight ? last_read[*weight] : 0});
    }
    for (const ValueId output : node.outputs) made[output] = places[n];
  }
  // Up to the next product, nodes may be fused with one that still reads the weight.
  std::vector<size_t> before_product(end, end - 1);
  for (size_t n = end - 1; n-- > 0;)
    before_product[n] =
        graph.nodes[n + 1].op->tiling == Tiling::kProduct ? n : before_product[n + 1];
  for (size_t& place : std::span(places).subspan(end)) {
    if (place != kOpen) place = before_product[place];
  }
  // A node that needs nothing of the passes runs just before the first that needs it.
  std::vector<size_t> needed(viewed.size(), end - 1);
  for (size_t n = graph.nodes.size(); n-- > end;) {
    for (const ValueId output : graph.nodes[n].outputs) {
      if (made[output] == kOpen)
        places[n] = std::min({places[n], needed[output], fallible[n] ? earliest : kOpen});
    }
    for (const ValueId input : graph.nodes[n].inputs)
      needed[input] = std::min(needed[input], places[n]);
  }
  return places;
}

void MoveUpToGradients(Graph& graph) {
  size_t end = graph.nodes.size();
  while (end > 0 && !graph.nodes[end - 1].differentiated) --end;
  const auto loops = [](const Node& node) { return node.op->control != Control::kNone; };
  if (end == 0 || std::ranges::any_of(graph.nodes, loops)) return;
  const std::vector<size_t> places = PlacesBehind(graph, end);
  std::vector<size_t> order(places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t n) { return places[n]; });
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (const size_t n : order) graph.nodes.push_back(std::move(nodes[n]));
}

void MarkWhatCanWait(Graph& graph, const Weights& weights) {
  std::vector<bool> needed(graph.values.size());
  for (const GraphOutput& output : graph.outputs) needed[output.value] = true;
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    for (const ValueId output : node.outputs) graph.values[output].can_wait = !needed[output];
    const bool hands_on = node.op->view != nullptr && !needed[node.outputs[0]];
    if (weights[n] || hands_on) continue;
    for (const ValueId input : node.inputs) needed[input] = true;
  }
}

// For each value, the first one that is known to be the same integers (value numbering).
std::vector<ValueId> FirstOfEqualIntegers(const Graph& graph) {
  std::vector<ValueId> firsts(graph.values.size());
  std::iota(firsts.begin(), firsts.end(), 0);
  std::map<std::string, ValueId> known;
  const auto note = [&](ValueId id, const std::string& how) {
    firsts[id] = known.try_emplace(ToString(graph.type(id)) + how, id).first->second;
  };
  for (ValueId id = 0; id < firsts.size(); ++id) {
    const std::optional<Source>& constant = graph.values[id].constant;
    if (constant && constant->buffer && IsInteger(constant->dtype))
      note(id, " is " + std::string(BytesOf(ReadWhole(*constant).view())));
  }
  for (const Node& node : graph.nodes) {
    if (node.op->foreign || node.op->control != Control::kNone ||
        !IsInteger(graph.type(node.outputs[0]).dtype))
      continue;
    std::string how = fmt::format(" by {} {}", node.op->name, ToString(node.attributes));
    for (const ValueId input : node.inputs) how += fmt::format(" {}", firsts[input]);
    note(node.outputs[0], how);
  }
  return firsts;
}

}  // namespace

std::vector<bool> FallibleNodes(const Graph& graph) {
  std::vector<bool> made(graph.values.size());
  std::vector<bool> fallible;
  const std::vector<ValueId> firsts = FirstOfEqualIntegers(graph);
  std::set<std::string> checked;
  for (const Node& node : graph.nodes) {
    const bool led = node.lead && made[node.lead->leader];
    // The caches of all layers are written at one position, which only the first can find wrong.
    const bool checks =
        node.op->index_limit != nullptr && !led &&
        checked
            .insert(fmt::format("{} {} {} {}", node.op->name, ToString(node.attributes),
                                ToString(graph.type(node.inputs[0]).shape), firsts[node.inputs[1]]))
            .second;
    fallible.push_back(node.op->foreign || checks);
    made[node.outputs[0]] = true;
  }
  return fallible;
}

void ArrangeUpdates(Graph& graph, bool spread) {
  if (std::ranges::none_of(graph.outputs,
                           [](const GraphOutput& out) { return out.overwrites.has_value(); }))
    return;
  MoveUpToGradients(graph);
  const Weights weights = WeightsOfNodes(graph);
  MarkWhatCanWait(graph, weights);
  std::map<ValueId, Lead> leads;  // Each member has a factor for each dimension of the weight.
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    Node& node = graph.nodes[n];
    const std::optional<ValueId>& weight = weights[n];
    if (!weight) continue;
    if (leads.contains(*weight)) {
      node.lead = leads[*weight];
    } else if (node.op->tiling == Tiling::kPointwise) {
      node.update = Update{*weight, spread};
      leads[*weight] = {node.outputs[0], node.rule.outputs[0]};
    }
  }
}

}  // namespace partita
