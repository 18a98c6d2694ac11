#include "planner/prepare/expand.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "graph/define/composition.h"
#include "graph/factor_classes.h"
#include "graph/passes/gradient.h"
#include "planner/strategy/matcher.h"
#include "planner/strategy/resolve.h"
#include "tensor/error.h"

namespace partita {
namespace {

bool Cuts(const ShardingRule& rule, const Sharding& sharding, Factor::Kind kind) {
  for (size_t f = 0; f < rule.factors.size(); ++f) {
    if (rule.factors[f].kind == kind && !sharding[f].axes.empty()) return true;
  }
  return false;
}

int64_t WholePieces(const ShardingRule& rule, const Sharding& sharding) {
  int64_t pieces = 1;
  for (size_t f = 0; f < rule.factors.size(); ++f) {
    if (!rule.factors[f].cuttable()) pieces *= CountOf(sharding[f].axes);
  }
  return pieces;
}

// The cuts of an operand's dimensions.
Sharding DimCuts(const FactorMap& operand, const Sharding& sharding) {
  Sharding cuts;
  for (const std::optional<size_t> f : operand) cuts.push_back(f ? sharding[*f] : FactorCut());
  return cuts;
}

// Each part is cut like the inputs' dimensions that share its factors' classes. Parts that follow
// a cut sum are cut like the delivered result instead, which makes that sum a reduce-scatter.
void PinParts(const Node& node, const Pin& pin, Graph& body) {
  const FactorClasses classes(body, FactorClasses::kAsPinsSpread);
  using ClassCuts = std::map<size_t, FactorCut>;
  const auto note = [&](ClassCuts& cuts, ValueId value, const Sharding& dims) {
    for (size_t d = 0; d < dims.size(); ++d) cuts.emplace(classes.OfDim(value, d), dims[d]);
  };
  ClassCuts before;
  ClassCuts after;
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    note(before, body.inputs[i].value, DimCuts(node.rule.inputs[i], pin.sharding));
  }
  for (size_t i = 0; i < body.outputs.size(); ++i) {
    note(before, body.outputs[i].value, DimCuts(node.rule.outputs[i], pin.sharding));
  }
  for (size_t i = 0; i < pin.outputs.size(); ++i)
    note(after, body.outputs[i].value, pin.outputs[i]);
  const bool scatters =
      !pin.outputs.empty() && Cuts(node.rule, pin.sharding, Factor::Kind::kReduced);

  std::set<ValueId> summed;
  for (size_t n = 0; n < body.nodes.size(); ++n) {
    Node& part = body.nodes[n];
    const bool late =
        std::ranges::any_of(part.inputs, [&](ValueId v) { return summed.contains(v); });
    Pin part_pin;
    for (size_t f = 0; f < part.rule.factors.size(); ++f) {
      FactorCut cut = (late ? after : before)[classes.OfFactor(n, f)];
      if (cut.blocks != 0) cut.blocks = std::gcd(cut.blocks, part.rule.factors[f].size);
      // Two loops of one part can be in one class, as those of x times its transpose are.
      const Axes used = UsedAxes(part_pin.sharding);
      if (std::ranges::find_first_of(used, cut.axes) != used.end()) cut = {};
      part_pin.sharding.push_back(cut);
    }
    if (late || (scatters && Cuts(part.rule, part_pin.sharding, Factor::Kind::kReduced))) {
      summed.insert(part.outputs.begin(), part.outputs.end());
    }
    for (size_t i = 0; i < pin.outputs.size(); ++i) {
      if (part.outputs == std::vector{body.outputs[i].value}) part_pin.outputs = {pin.outputs[i]};
    }
    part.pin = part_pin;
  }
}

class Applier {
 public:
  Applier(Graph& graph, std::span<const StrategyEntry> entries, int ranks, bool recompute_all,
          std::vector<std::string>& warnings)
      : graph_(graph),
        entries_(entries),
        matcher_(entries),
        ranks_(ranks),
        recompute_all_(recompute_all),
        warnings_(warnings) {}

  StrategyRecord Apply() && {
    for (const Node& node : graph_.nodes) record_.NoteNode(graph_, node);
    const bool taping = std::ranges::any_of(graph_.nodes, IsGradientRequest);
    std::vector<std::pair<size_t, size_t>> starts;  // Of each node: on the tape and in the graph.
    for (Node& node : std::exchange(graph_.nodes, {})) {
      starts.emplace_back(tape_.size(), graph_.nodes.size());
      if (IsGradientRequest(node)) {
        const auto [on_tape, in_graph] = starts[starts.size() - 1 - SpanOf(node)];
        Answer(node, on_tape);
        for (Node& passed : std::span(graph_.nodes).subspan(in_graph)) passed.differentiated = true;
      } else {
        Taped taped = Place(std::move(node), entries_.size(), /*may_spread=*/true);
        if (taping) tape_.push_back(std::move(taped));
      }
    }
    matcher_.CheckAllMatched();
    return std::move(record_);
  }

 private:
  // No entry matches the nodes of a gradient, which follow their operators.
  void Answer(const Node& request, size_t first) {
    for (Node& node :
         Differentiate(graph_, request, std::span(tape_).subspan(first), recompute_all_)) {
      record_.NoteNode(graph_, node);
      tape_.push_back(Place(std::move(node), 0, /*may_spread=*/true));
    }
  }

  std::optional<size_t> EntryFor(const Node& node) {
    return matcher_.Match(node.name, graph_.values[node.outputs[0]].name);
  }

  std::shared_ptr<const Bprop> WithPins(Bprop bprop) {
    for (Node& node : bprop.nodes) {
      if (const std::optional<size_t> entry = EntryFor(node))
        node.pin = PinOf(node, entries_[*entry]);
    }
    return std::make_shared<Bprop>(std::move(bprop));
  }

  // `deciding` is the entry from which the node inherits a pin. Only an earlier one overrides it.
  Taped Place(Node node, size_t deciding, bool may_spread) {
    const std::optional<size_t> entry = EntryFor(node);
    if (node.bprop) node.bprop = WithPins(*node.bprop);
    if (node.op->draws && node.key && node.inputs.empty()) {
      node.inputs = {*node.key};
      node.rule.inputs = {{}};
    }
    const bool own_pin = entry && *entry < deciding;
    if (own_pin) {
      deciding = *entry;
      node.pin = PinOf(node, entries_[deciding]);
    }
    const bool cuts_whole = node.pin && Cuts(node.rule, node.pin->sharding, Factor::Kind::kWhole);
    // The parts of an operator that was spread over an axis gather a few numbers from each piece.
    const bool gathers_pieces = !may_spread && !own_pin && node.op->cuts_in_parts;
    const bool spreads = node.op->cuts_in_parts && !gathers_pieces &&
                         !IsWidened(*node.op, graph_.types(node.inputs)) &&
                         (node.pin ? cuts_whole : !node.lead && HasFewLongRows(node));
    if (spreads)
      node.attributes["pieces"] = node.pin ? WholePieces(node.rule, node.pin->sharding) : ranks_;
    Taped taped = {node};
    if (spreads || IsComposition(graph_, node)) {
      Graph body = Expand(graph_, node);
      if (node.pin) PinParts(node, *node.pin, body);
      for (Node& part : Splice(graph_, node, body, record_.UniqueName(graph_, node))) {
        record_.NotePart(part);
        taped.parts.push_back(Place(std::move(part), deciding, may_spread && !spreads));
      }
    } else {
      if (cuts_whole && !gathers_pieces) GatherInputs(node, node.pin->sharding);
      if (cuts_whole) DropWholeCuts(node.rule, node.pin->sharding);
      graph_.nodes.push_back(node);
    }
    if (own_pin) record_.NotePin(graph_, node, entries_[deciding].strategy);
    return taped;
  }

  // Whether the factors that the kernel lets be cut are too small to go round the ranks.
  bool HasFewLongRows(const Node& node) const {
    constexpr int64_t kWorthCutting = 1 << 15;
    int64_t rows = 1;
    for (const Factor& factor : node.rule.factors) rows *= factor.cuttable() ? factor.size : 1;
    return rows < ranks_ && NumElements(graph_.type(node.inputs[0]).shape) >= kWorthCutting;
  }

  Pin PinOf(const Node& node, const StrategyEntry& entry) const {
    try {
      return Resolve(graph_, node, entry.strategy, ranks_);
    } catch (const StrategyError& error) {
      if (entry.origin.empty()) throw;
      throw StrategyError("{}: {}", entry.origin, error.what());
    }
  }

  void GatherInputs(Node& node, const Sharding& sharding) {
    warnings_.push_back(fmt::format(
        "{} cannot compute on all the cuts of {}, so its inputs arrive so and are then gathered",
        Describe(node), ToString(InPieces(InputPieces(node.rule, PiecesOf(sharding))))));
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Sharding cuts = DimCuts(node.rule.inputs[i], sharding);
      for (size_t d = 0; d < cuts.size(); ++d) {
        const int64_t size = graph_.type(node.inputs[i]).shape[d];
        if (cuts[d].blocks != 0) cuts[d].blocks = std::gcd(cuts[d].blocks, size);
      }
      node.inputs[i] =
          graph_.Apply("Identity", fmt::format("{}/input{}", node.name, i), {node.inputs[i]});
      graph_.nodes.back().pin = Pin{cuts};
    }
  }

  Graph& graph_;
  std::span<const StrategyEntry> entries_;
  Matcher matcher_;
  StrategyRecord record_;
  int ranks_;
  bool recompute_all_;
  std::vector<Taped> tape_;
  std::vector<std::string>& warnings_;
};

}  // namespace

StrategyRecord ApplyStrategies(Graph& graph, std::span<const StrategyEntry> entries, int ranks,
                               bool recompute_all, std::vector<std::string>& warnings) {
  return Applier(graph, entries, ranks, recompute_all, warnings).Apply();
}

}  // namespace partita
