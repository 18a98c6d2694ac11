#include "planner/pipeline/chain.h"

#include <algorithm>
#include <climits>

#include "planner/precedents.h"
#include "tensor/error.h"

namespace partita {

Chain::Chain(Batched batched, const Precedents* precedents)
    : batched_(std::move(batched)),
      bundles_(BundlesOf(graph())),
      makers_(graph().values.size()),
      inputs_(makers_.size()),
      of_data_(makers_.size()),
      roaming_(bundles_.size()),
      on_chain_(bundles_.size()),
      phases_(bundles_.size()),
      anchors_(bundles_.size()),
      homes_(makers_.size()) {
  for (size_t i = 0; i < graph().inputs.size(); ++i) inputs_[graph().inputs[i].value] = i;
  for (const auto& [whole, original] : batched_.wholes) inputs_[whole] = inputs_[original];
  for (ValueId id = 0; id < makers_.size(); ++id)
    of_data_[id] = (inputs_[id] && !IsWeight(id)) || batched_.wholes.contains(id);
  for (size_t n = 0; n < graph().nodes.size(); ++n) {
    for (const ValueId output : graph().nodes[n].outputs) makers_[output] = n;
  }
  FindPhases();
  LineUp();
  FindHomes();
  AnchorTheRest();
  NoteHolders(precedents);
}

bool Chain::IsAlone(size_t node) const {
  return bundles_[node] == node && (node + 1 == bundles_.size() || bundles_[node + 1] != node);
}

bool Chain::IsWeight(ValueId value) const {
  const std::optional<size_t> input = inputs_[value];
  return input && partita::IsWeight(graph().inputs[*input]);
}

template <typename Visit>
void Chain::ForEachBundle(Visit visit) const {
  for (size_t first = 0, end = 0; first < bundles_.size(); first = end) {
    while (end < bundles_.size() && bundles_[end] == first) ++end;
    visit(first, end);
  }
}

template <typename Visit>
void Chain::ForEachSource(size_t first, size_t end, Visit visit) const {
  for (size_t n = first; n < end; ++n) {
    for (ValueId id : graph().nodes[n].inputs) {
      if (const auto whole = batched_.wholes.find(id); whole != batched_.wholes.end())
        id = whole->second;
      while (of_data_[id] && makers_[id] && roaming_[*makers_[id]])
        id = graph().nodes[*makers_[id]].inputs[0];
      if (!makers_[id] || *makers_[id] < first) visit(id);
    }
  }
}

void Chain::FindPhases() {
  constexpr int64_t kShrinking = 4;
  ForEachBundle([&](size_t first, size_t end) {
    const Node& node = graph().nodes[first];
    const int64_t bytes = graph().type(node.outputs[0]).bytes();
    bool of_data = end > first + 1 || batched_.totals[node.outputs[0]];
    bool shrinks = false;
    bool loaded = true;
    Phase latest = Phase::kForward;
    ForEachSource(first, end, [&](ValueId id) {
      of_data = of_data || of_data_[id];
      shrinks = shrinks || graph().type(id).bytes() > kShrinking * bytes;
      loaded = loaded && !makers_[id];
      if (makers_[id] && !roaming_[*makers_[id]]) latest = std::max(latest, phases_[*makers_[id]]);
    });
    const bool views = node.op->view != nullptr && end == first + 1 && !batched_.once[first];
    const bool prepares = !of_data && !node.backward && !node.op->foreign &&
                          node.op->tiling != Tiling::kProduct && !shrinks;
    roaming_[first] =
        prepares || (views && (!of_data || loaded || bytes > graph().type(node.inputs[0]).bytes()));
    Phase phase = std::max(latest, node.backward ? Phase::kBackward : Phase::kForward);
    if (batched_.rows > 1 ? batched_.once[first] : phase == Phase::kBackward && !node.backward)
      phase = Phase::kClosing;
    if (roaming_[first] && !batched_.factors[first]) phase = Phase::kClosing;
    for (size_t n = first; n < end; ++n) {
      phases_[n] = phase;
      // What sums a weight up, as a penalty on it does, stays with that weight.
      on_chain_[n] = phase == Phase::kForward && !roaming_[first] && (of_data || !shrinks);
      for (const ValueId output : graph().nodes[n].outputs)
        of_data_[output] = of_data || !roaming_[first];
    }
  });
}

// For each bundle on the chain, a stage that the pins allow. Nodes without a pin go with the pinned
// node before them.
std::vector<int> Chain::OrderOfStages() const {
  struct Bound {
    int stage = INT_MAX;
    size_t node = 0;  // The pinned node that sets it.
  };
  std::vector<std::optional<int>> pins(bundles_.size());
  for (size_t n = bundles_.size(); n-- > 0;) {
    const std::optional<StagePin>& pin = graph().nodes[n].stage;
    if (pin && on_chain_[n]) pins[bundles_[n]] = pin->stage;
  }
  std::vector<std::pair<size_t, size_t>> bundles;
  ForEachBundle([&](size_t first, size_t end) { bundles.emplace_back(first, end); });
  std::vector<Bound> latest(bundles_.size());
  for (size_t b = bundles.size(); b-- > 0;) {
    const auto [first, end] = bundles[b];
    if (pins[first] > latest[first].stage) {
      throw StrategyError("{} is pinned to stage {}, but needs the result of {} in stage {}",
                          Describe(graph().nodes[latest[first].node]), latest[first].stage,
                          Describe(graph().nodes[first]), pins[first].value());
    }
    if (pins[first]) latest[first] = {pins[first].value(), first};
    ForEachSource(first, end, [&, own = latest[first]](ValueId id) {
      if (!makers_[id]) return;
      Bound& bound = latest[bundles_[*makers_[id]]];
      if (own.stage < bound.stage) bound = own;
    });
  }
  std::vector<int> stages(bundles_.size());
  int current = 0;
  for (const auto& [first, end] : bundles) {
    current = pins[first].value_or(current);
    int& stage = stages[first] = on_chain_[first] ? std::min(current, latest[first].stage) : 0;
    ForEachSource(first, end, [&](ValueId id) {
      if (makers_[id]) stage = std::max(stage, stages[bundles_[*makers_[id]]]);
    });
  }
  return stages;
}

void Chain::LineUp() {
  const std::vector<int> stages = OrderOfStages();
  ForEachBundle([&](size_t first, size_t end) {
    if (!on_chain_[first]) return;
    ChainPlace& place = places_.emplace_back(ChainPlace{first});
    for (size_t n = end; n-- > first;) {
      if (const std::optional<StagePin>& pin = graph().nodes[n].stage) place.stage = pin->stage;
    }
  });
  std::ranges::stable_sort(places_, {},
                           [&](const ChainPlace& place) { return stages[place.node]; });
  for (size_t p = 0; p < places_.size(); ++p) anchors_[places_[p].node] = p;
  for (size_t n = 0; n < anchors_.size(); ++n) anchors_[n] = anchors_[bundles_[n]];
  if (places_.empty()) places_.emplace_back();
}

// So far, a value's home is the first place that reads it, through any nodes that are off the
// chain.
void Chain::FindHomes() {
  for (size_t n = graph().nodes.size(); n-- > 0;) {
    const Node& node = graph().nodes[n];
    if (!on_chain_[n] && !roaming_[n]) continue;
    const std::optional<size_t> place = on_chain_[n] ? anchors_[n] : homes_[node.outputs[0]];
    for (const ValueId input : node.inputs) {
      if (place) homes_[input] = std::min(homes_[input].value_or(*place), *place);
    }
  }
}

size_t Chain::AnchorFor(size_t first, size_t end) const {
  const Node& node = graph().nodes[first];
  // The largest operand decides, and of equal ones that which lies earlier.
  std::optional<std::pair<int64_t, size_t>> largest;
  size_t latest = places_.size() - 1;  // The backward pass never returns to a later stage.
  ForEachSource(first, end, [&](ValueId id) {
    if (!homes_[id]) return;
    const std::pair own(-graph().type(id).bytes(), *homes_[id]);
    largest = std::min(largest.value_or(own), own);
    if (!makers_[id] || roaming_[*makers_[id]]) return;
    if (phases_[*makers_[id]] == Phase::kBackward) latest = std::min(latest, own.second);
  });
  size_t anchor = largest ? largest->second : latest;
  if (roaming_[first] || phases_[first] == Phase::kClosing) return anchor;
  if (phases_[first] == Phase::kForward) {
    for (const ValueId output : node.outputs) anchor = std::min(anchor, HomeOf(output));
    return anchor;
  }
  const std::optional<size_t> leader = node.lead ? makers_[node.lead->leader] : std::nullopt;
  if (leader && *leader < first && on_chain_[*leader]) anchor = anchors_[*leader];
  return std::min(anchor, latest);
}

void Chain::AnchorTheRest() {
  ForEachBundle([&](size_t first, size_t end) {
    const Node& node = graph().nodes[first];
    if (roaming_[first] && !of_data_[node.outputs[0]]) {
      std::optional<size_t>& home = homes_[node.outputs[0]];
      const auto has_home = [&](ValueId id) { return homes_[id].has_value(); };
      if (!home && std::ranges::any_of(node.inputs, has_home)) home = AnchorFor(first, end);
      anchors_[first] = HomeOf(node.outputs[0]);
      return;
    }
    const size_t anchor = on_chain_[first] ? anchors_[first] : AnchorFor(first, end);
    for (size_t n = first; n < end; ++n) {
      anchors_[n] = anchor;
      for (const ValueId output : graph().nodes[n].outputs) homes_[output] = anchor;
    }
  });
}

void Chain::NoteHolders(const Precedents* precedents) {
  for (ValueId id = 0; id < homes_.size(); ++id) {
    if (!homes_[id] || makers_[id] || graph().type(id).shape.empty()) continue;
    std::optional<Team> holders;
    if (inputs_[id]) {
      const std::optional<Layout>& layout = graph().inputs[*inputs_[id]].layout;
      if (layout && (IsWeight(id) || layout->team.size > 0)) holders = layout->team;
    } else if (precedents != nullptr) {
      holders = precedents->HolderOf(graph().values[id]);
    }
    if (holders) places_[*homes_[id]].holders = holders;
  }
}

}  // namespace partita
