#include "planner/pipeline/parts.h"

#include <algorithm>

#include "graph/passes/updates.h"

namespace partita {
namespace {

class PartFinder {
 public:
  PartFinder(const Chain& chain, const Borders& borders)
      : chain_(chain),
        graph_(chain.graph()),
        borders_(borders),
        stages_(static_cast<int>(borders.firsts.size()) - 1),
        last_(borders.StageOf(chain.places().size() - 1)),
        levels_(graph_.nodes.size()) {
    FindLevels();
  }

  std::vector<PartOutline> Find() && {
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      if (!chain_.IsRoaming(n) && !IsRepeatable(n)) PartAt(KeyOf(n)).nodes.insert(n);
    }
    for (const GraphOutput& output : graph_.outputs) Export(output.value, kNoStage);
    std::vector<PartOutline> parts;
    // A part's readers come after it, so its outputs are known by the time that it is completed.
    while (!parts_.empty()) {
      auto part = parts_.extract(std::prev(parts_.end()));
      Complete(part.key(), part.mapped());
      parts.push_back(std::move(part.mapped()));
    }
    std::ranges::reverse(parts);
    return parts;
  }

 private:
  using Key = std::pair<int, int>;  // The turn, and the stage.
  static constexpr int kNoStage = -1;

  int StageOf(size_t node) const { return borders_.StageOf(chain_.AnchorOf(node)); }

  // Within a stage it is cheaper to take a view again than to keep a copy of it.
  bool IsRepeatable(size_t n) const {
    const Node& node = graph_.nodes[n];
    return node.op->view != nullptr && chain_.IsAlone(n) &&
           2 * graph_.type(node.outputs[0]).bytes() > graph_.type(node.inputs[0]).bytes();
  }

  // A closing node runs as late as it can, at level 0 unless another stage needs it or it may fail.
  void FindLevels() {
    const std::vector<bool> fallible = FallibleNodes(graph_);
    for (size_t n = 0; n < levels_.size(); ++n) {
      if (fallible[n]) levels_[chain_.BundleOf(n)] = 1;
    }
    for (size_t n = levels_.size(); n-- > 0;) {
      if (chain_.PhaseOf(n) != Phase::kClosing) continue;
      for (ValueId input : graph_.nodes[n].inputs) {
        std::optional<size_t> maker = chain_.MakerOf(input);
        while (maker && chain_.IsRoaming(*maker) && graph_.nodes[*maker].op->view != nullptr)
          maker = chain_.MakerOf(graph_.nodes[*maker].inputs[0]);
        if (!maker || chain_.BundleOf(*maker) == chain_.BundleOf(n)) continue;
        int& level = levels_[chain_.BundleOf(*maker)];
        level =
            std::max(level, levels_[chain_.BundleOf(n)] + (StageOf(*maker) != StageOf(n) ? 1 : 0));
      }
    }
    for (const int level : levels_) most_levels_ = std::max(most_levels_, level);
  }

  Key ReducingKey(int stage) const { return {2 * stages_, stage}; }
  Key ClosingKey(int stage, int level) const {
    return {(2 * stages_) + 1 + most_levels_ + 1 - level, stage};
  }

  Key KeyOf(size_t node) const {
    const int stage = StageOf(node);
    const Phase phase = chain_.PhaseOf(node);
    if (phase == Phase::kClosing) return ClosingKey(stage, levels_[chain_.BundleOf(node)]);
    return {phase == Phase::kForward || stage == last_ ? stage : (2 * stages_) - 1 - stage, stage};
  }

  PartOutline& PartAt(const Key& key) {
    pb::Part::Kind kind = key.first < stages_ ? pb::Part::forward : pb::Part::backward;
    if (key.first >= 2 * stages_) kind = pb::Part::closing;
    return parts_.try_emplace(key, PartOutline{key.second, kind, key == ReducingKey(key.second)})
        .first->second;
  }

  // Has the value handed out by the part that makes it.
  void Export(ValueId value, int reader) {
    const Batched& batched = chain_.batched();
    if (const auto whole = batched.wholes.find(value);
        whole != batched.wholes.end() && !chain_.InputOf(value))
      value = whole->second;
    const std::optional<size_t> maker = chain_.MakerOf(value);
    if (!maker) {
      const Key closing = ClosingKey(borders_.StageOf(chain_.HomeOf(value)), 0);
      if (reader == kNoStage) PartAt(closing).outputs.insert(value);
      return;
    }
    PartAt(OwnerOf(*maker)).outputs.insert(value);
    if (batched.totals[value] && reader != StageOf(*maker))
      PartAt(ReducingKey(StageOf(*maker))).outputs.insert(value);
  }

  // A roaming view of a computed value is handed out with that value, or else at the very end.
  Key OwnerOf(size_t node) const {
    if (!chain_.IsRoaming(node) || chain_.PhaseOf(node) != Phase::kClosing) return KeyOf(node);
    const Node& roaming = graph_.nodes[node];
    const std::optional<size_t> maker =
        roaming.op->view != nullptr ? chain_.MakerOf(roaming.inputs[0]) : std::nullopt;
    return ClosingKey(maker ? OwnerOf(*maker).second : StageOf(node), 0);
  }

  void Complete(const Key& key, PartOutline& part) {
    if (part.reduces) return;
    std::vector<ValueId> needed;
    const auto include = [&](size_t n) {
      needed.insert(needed.end(), graph_.nodes[n].inputs.begin(), graph_.nodes[n].inputs.end());
    };
    std::ranges::for_each(part.nodes, include);
    needed.insert(needed.end(), part.outputs.begin(), part.outputs.end());
    while (!needed.empty()) {
      const ValueId value = needed.back();
      needed.pop_back();
      const std::optional<size_t> maker = chain_.MakerOf(value);
      if (maker && (chain_.IsRoaming(*maker) || KeyOf(*maker) == key ||
                    (IsRepeatable(*maker) && StageOf(*maker) == part.stage))) {
        if (part.nodes.insert(*maker).second) include(*maker);
      } else if (!graph_.values[value].constant || chain_.batched().dims[value]) {
        if (part.inputs.insert(value).second) Export(value, part.stage);
      }
    }
  }

  const Chain& chain_;
  const Graph& graph_;
  const Borders& borders_;
  int stages_;
  int last_;  // The last stage that has any places.
  std::vector<int> levels_;
  int most_levels_ = 0;
  std::map<Key, PartOutline> parts_;
};

}  // namespace

std::vector<PartOutline> OutlineParts(const Chain& chain, const Borders& borders) {
  return PartFinder(chain, borders).Find();
}

Subgraph::Subgraph(const Graph& whole, const std::set<size_t>& nodes) : whole_(whole) {
  std::set<ValueId> made;
  for (const size_t n : nodes) {
    Node node = whole.nodes[n];
    if (node.lead && !made.contains(node.lead->leader)) node.lead.reset();
    node.key = node.turn = std::nullopt;
    node.bprop = nullptr;
    for (const ValueId input : node.inputs) Inner(input);
    for (const ValueId output : node.outputs) Add(output);
    made.insert(node.outputs[0]);
    RenameValues(node, [&](ValueId id) { return inner_.at(id); });
    graph.nodes.push_back(std::move(node));
  }
  for (Node& node : graph.nodes) {
    if (!node.update) continue;
    const auto weight = inner_.find(node.update->weight);
    node.update = weight == inner_.end()
                      ? std::nullopt
                      : std::optional(Update{weight->second, node.update->spread});
  }
}

ValueId Subgraph::Add(ValueId outer) {
  graph.values.push_back(whole_.values[outer]);
  outer_.push_back(outer);
  return inner_[outer] = graph.values.size() - 1;
}

ValueId Subgraph::Inner(ValueId outer) {
  if (const auto known = inner_.find(outer); known != inner_.end()) return known->second;
  const ValueId inner = Add(outer);
  Value& value = graph.values[inner];
  if (value.constant) return inner;
  if (!value.input)
    value = {.name = value.name, .type = value.type, .input = true, .for_one_run = true};
  value.borrowed = false;
  graph.inputs.push_back({.value = inner, .kept = true, .batch = false});
  return inner;
}

size_t Subgraph::InputFor(ValueId outer) {
  const ValueId inner = Inner(outer);
  return std::ranges::find(graph.inputs, inner, &GraphInput::value) - graph.inputs.begin();
}

}  // namespace partita
