#include "planner/search/problem.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace partita {

Problem::Problem(Catalog& catalog, const Axes& mesh) : catalog_(catalog), mesh_(mesh) {
  const Graph& graph = catalog.graph();
  members_.resize(graph.nodes.size() + 1);
  std::vector<Flow> flows(graph.values.size());
  std::vector<std::optional<End>> finished(graph.values.size());
  for (const GraphInput& input : graph.inputs) {
    if (!input.layout) continue;
    flows[input.value].source = finished[input.value] = Fixed(input.value, *input.layout);
  }
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    const Menu& menu = *menus_.emplace_back(&catalog.MenuOf(n, mesh));
    members_[leader(n)].push_back(n);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      flows[node.inputs[i]].uses.push_back({leader(n), &menu.inputs[i], n});
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      flows[node.outputs[i]].source = End{leader(n), &menu.delivered[i], n};
      finished[node.outputs[i]] = End{leader(n), &menu.finished[i], n};
    }
  }
  menus_.push_back(&fixed_menu_);
  touches_.resize(size());
  // As in Lower, a kept value is loaded as its first consumer wants it, and converted from there.
  for (const ValueId value : graph.KeptValues()) {
    Flow& flow = flows[value];
    if (flow.source || flow.uses.empty()) continue;
    const End home = Like(flow.uses.front(), value, value);
    flow.source = finished[value] = home;
    AddFlow(value, {.uses = {home}});
  }
  AddOutputs(finished, flows);
  for (ValueId value = 0; value < flows.size(); ++value) AddFlow(value, std::move(flows[value]));
}

void Problem::AddFlow(ValueId value, Flow flow) {
  if (flow.uses.empty()) return;
  flow.table = &catalog_.TableOf(value);
  if (const std::optional<Layout>& held = catalog_.graph().values[value].held)
    flow.held = flow.table->Add(*held);
  if (flow.source) touches_[flow.source->node].push_back({flows_.size()});
  std::unordered_map<int, int> places;
  for (const End& use : flow.uses) {
    touches_[use.node].push_back({flows_.size(), flow.targets.size()});
    std::vector<int>& targets = flow.targets.emplace_back();
    for (const int layout : *use.layouts) {
      const auto [place, added] = places.try_emplace(layout, flow.layouts.size());
      if (added) flow.layouts.push_back(layout);
      targets.push_back(place->second);
    }
  }
  flows_.push_back(std::move(flow));
}

End Problem::Fixed(ValueId value, const Layout& layout) {
  return {catalog_.graph().nodes.size(),
          &own_layouts_.emplace_back(1, catalog_.TableOf(value).Add(layout))};
}

// The end at which `value` has the layouts that `of` has at `end`, less any halo.
End Problem::Like(const End& end, ValueId of, ValueId value) {
  LayoutIds& layouts = own_layouts_.emplace_back();
  for (const int id : *end.layouts)
    layouts.push_back(catalog_.TableOf(value).Add(WithoutHalo(catalog_.TableOf(of).layout(id))));
  return {end.node, &layouts, end.at};
}

// As in Lower: an output is wanted finished, or in the layout of the input that it replaces.
void Problem::AddOutputs(const std::vector<std::optional<End>>& finished,
                         std::vector<Flow>& flows) {
  const Graph& graph = catalog_.graph();
  for (const GraphOutput& output : graph.outputs) {
    std::optional<End> wanted = finished[output.value];
    if (const std::optional<size_t> input = output.laid_out_as()) {
      const ValueId state = graph.inputs[*input].value;
      if (const std::optional<End>& home = flows[state].source)
        wanted = Like(*home, state, output.value);
    }
    if (wanted) flows[output.value].uses.push_back(*wanted);
  }
}

double Problem::NodeCost(size_t node, int candidate, const Prices& prices) const {
  double cost = 0;
  for (const size_t n : members_[node]) {
    const bool priced = n < prices.candidates.size() && !prices.candidates[n].empty();
    cost += menu(n).seconds[candidate] + (priced ? prices.candidates[n][candidate] : 0);
  }
  return cost;
}

Conversion Problem::ConversionOf(size_t flow, int from, int to) const {
  LayoutTable& table = *flows_[flow].table;
  if (!flows_[flow].source) {
    const std::optional<int> held = flows_[flow].held;
    return {table.load_seconds(to) + (held ? table.ReloadSeconds(*held, to) : 0), table.bytes(to)};
  }
  const double seconds = table.Seconds(from, to);
  if (seconds == 0) return {};
  // A fused value that is moved must first be held whole.
  return {seconds, table.bytes(to) + (table.fused() ? table.bytes(from) : 0)};
}

double Problem::LayoutCost(size_t flow, int from, int to, const Prices& prices) const {
  const Conversion conversion = ConversionOf(flow, from, to);
  return conversion.seconds + (prices.bytes.empty() ? 0 : prices.bytes[flow] * conversion.bytes);
}

double Problem::FlowCost(size_t flow, const Choice& choice, const Prices& prices) const {
  const Flow& of = flows_[flow];
  const int from = of.source ? of.source->LayoutIn(choice) : 0;
  if (of.uses.size() == 1) return LayoutCost(flow, from, of.uses[0].LayoutIn(choice), prices);
  std::vector<bool> paid(of.layouts.size());
  double cost = 0;
  for (size_t u = 0; u < of.uses.size(); ++u) {
    const int target = of.targets[u][choice[of.uses[u].node]];
    if (!paid[target]) cost += LayoutCost(flow, from, of.layouts[target], prices);
    paid[target] = true;
  }
  return cost;
}

double Problem::Cost(const Choice& choice, const Prices& prices) const {
  double cost = 0;
  for (size_t node = 0; node < size(); ++node) cost += NodeCost(node, choice[node], prices);
  for (size_t flow = 0; flow < flows_.size(); ++flow) cost += FlowCost(flow, choice, prices);
  return cost;
}

std::vector<Placement> Problem::Placements(const Choice& choice) const {
  std::vector<Placement> placements;
  for (size_t n = 0; n + 1 < size(); ++n)
    placements.push_back(catalog_.PlacementOf(n, menu(n).shardings[Chosen(n, choice)]));
  return placements;
}

std::vector<size_t> NodesOf(const Flow& flow) {
  std::vector<size_t> nodes;
  if (flow.source) nodes.push_back(flow.source->node);
  for (const End& use : flow.uses) nodes.push_back(use.node);
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

}  // namespace partita
