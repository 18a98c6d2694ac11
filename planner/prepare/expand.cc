#include "planner/prepare/expand.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/define/composition.h"
#include "planner/prepare/pin.h"
#include "planner/strategy/resolve.h"

namespace partita {
namespace {

// Into how many pieces `sharding` cuts the factors that the kernel needs whole.
int64_t WholePieces(const ShardingRule& rule, const Sharding& sharding) {
  int64_t pieces = 1;
  for (size_t f = 0; f < rule.factors.size(); ++f) {
    if (!rule.factors[f].cuttable()) pieces *= CountOf(sharding[f].axes);
  }
  return pieces;
}

// Whether the factors that the kernel lets be cut are too small to give each rank a piece.
bool HasFewLongRows(const Graph& graph, const Node& node, int ranks) {
  constexpr int64_t kWorthCutting = 1 << 15;
  int64_t rows = 1;
  for (const Factor& factor : node.rule.factors) rows *= factor.cuttable() ? factor.size : 1;
  return rows < ranks && NumElements(graph.type(node.inputs[0]).shape) >= kWorthCutting;
}

// Puts a pinned Identity before each input, so that it arrives as the user asked.
void GatherInputs(Preparation& work, Node& node, const Sharding& sharding) {
  Graph& graph = work.graph;
  work.warnings.push_back(fmt::format(
      "{} cannot compute on all the cuts of {}, so its inputs arrive so and are then gathered",
      Describe(node), ToString(InPieces(InputPieces(node.rule, PiecesOf(sharding))))));
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    Sharding cuts = DimCuts(node.rule.inputs[i], sharding);
    for (size_t d = 0; d < cuts.size(); ++d) {
      const int64_t size = graph.type(node.inputs[i]).shape[d];
      if (cuts[d].blocks != 0) cuts[d].blocks = std::gcd(cuts[d].blocks, size);
    }
    node.inputs[i] =
        graph.Apply("Identity", fmt::format("{}/input{}", node.name, i), {node.inputs[i]});
    graph.nodes.back().pin = Pin{cuts};
  }
}

// Whether some of these parts can be cut along each factor that the node's pin cuts.
bool CanFollowPin(const Node& node, const Graph& body) {
  std::vector<bool> cuttable(node.rule.factors.size());
  const std::vector<FactorMap> factors = FactorsOfParts(node.rule, body);
  for (size_t n = 0; n < factors.size(); ++n) {
    for (size_t f = 0; f < factors[n].size(); ++f) {
      if (factors[n][f] && body.nodes[n].rule.factors[f].cuttable())
        cuttable[*factors[n][f]] = true;
    }
  }
  for (size_t f = 0; f < cuttable.size(); ++f) {
    if (!cuttable[f] && !node.pin->sharding[f].axes.empty()) return false;
  }
  return true;
}

// Whether a strategy names a part that `body` has and `other` lacks.
bool NamesPartOf(const Preparation& work, const Node& node, const Graph& body, const Graph& other) {
  const std::string prefix = work.record.UniqueName(work.graph, node) + '/';
  return std::ranges::any_of(body.nodes, [&](const Node& part) {
    return work.matcher.Names(prefix + part.name) &&
           std::ranges::count(other.nodes, part.name, &Node::name) == 0;
  });
}

// The parts of a node, by its shortcut unless the ordinary ones are needed: for a gradient, for a
// cut that only they allow, or because a strategy names one.
Graph PartsOf(const Preparation& work, const Node& node) {
  Graph body = Expand(work.graph, node);
  if (!node.pin && !work.options.strategies.empty() &&
      !IsWidened(*node.op, work.graph.types(node.inputs))) {
    std::optional<Graph> former = ExpandBy(node.op->former, work.graph, node);
    if (former && NamesPartOf(work, node, *former, body)) return *std::move(former);
  }
  if (work.taping ||
      (node.pin && CutsFactor(node.rule, node.pin->sharding, Factor::Kind::kReduced)))
    return body;
  std::optional<Graph> faster = ExpandBy(node.op->shortcut, work.graph, node);
  const bool serves = faster && (!node.pin || CanFollowPin(node, *faster)) &&
                      !NamesPartOf(work, node, body, *faster);
  return serves ? *std::move(faster) : std::move(body);
}

// What a node passes on to its parts.
struct Inheritance {
  size_t entry;  // Only strategy entries before this one can still pin a part.
  // An operator is "spread" if it is expanded so that its own axis can be cut. Its parts are not
  // spread again: they gather a few numbers from each piece of that axis.
  bool may_spread = true;
};

// Appends `node` to the graph, or else its parts.
Taped AppendExpanded(Preparation& work, Node node, Inheritance inherited) {
  Graph& graph = work.graph;
  const int ranks = work.options.cutting_ranks();
  if (node.op->draws && node.key && node.inputs.empty()) {
    node.inputs = {*node.key};
    node.rule.inputs = {{}};
  }
  const bool matched = node.pin && node.pin->entry;
  const size_t entry = matched ? *node.pin->entry : inherited.entry;
  const bool cuts_whole =
      node.pin && CutsFactor(node.rule, node.pin->sharding, Factor::Kind::kWhole);
  const bool gathers_pieces = !inherited.may_spread && !matched && node.op->cuts_in_parts;
  const bool spreads = node.op->cuts_in_parts && !gathers_pieces &&
                       !IsWidened(*node.op, graph.types(node.inputs)) &&
                       (node.pin ? cuts_whole : !node.lead && HasFewLongRows(graph, node, ranks));
  if (spreads)
    node.attributes["pieces"] = node.pin ? WholePieces(node.rule, node.pin->sharding) : ranks;
  Taped taped = {node};
  if (spreads || IsComposition(graph, node)) {
    const Inheritance passed = {entry, inherited.may_spread && !spreads};
    Graph body = PartsOf(work, node);
    if (node.pin) PinParts(node, *node.pin, body);
    for (Node& part : Splice(graph, node, body, work.record.UniqueName(graph, node))) {
      work.record.NotePart(part);
      PinIfMatched(work, part, passed.entry);
      taped.parts.push_back(AppendExpanded(work, std::move(part), passed));
    }
  } else {
    if (cuts_whole && !gathers_pieces) GatherInputs(work, node, node.pin->sharding);
    if (cuts_whole) DropWholeCuts(node.rule, node.pin->sharding);
    graph.nodes.push_back(node);
  }
  if (matched) work.record.NotePin(graph, node, work.options.strategies[entry].strategy);
  return taped;
}

}  // namespace

void ExpandCompositions(Preparation& work) {
  work.taping = std::ranges::any_of(work.graph.nodes, IsGradientRequest);
  for (Node& node : std::exchange(work.graph.nodes, {})) {
    TapeEntry entry = {.first_node = work.graph.nodes.size()};
    if (IsGradientRequest(node)) {
      entry.taped.node = work.graph.nodes.emplace_back(std::move(node));
    } else {
      entry.taped = AppendExpanded(work, std::move(node), {work.options.strategies.size()});
    }
    if (work.taping) work.tape.push_back(std::move(entry));
  }
}

Taped AppendGradientNode(Preparation& work, Node node) {
  work.record.NoteNode(work.graph, node);
  // A saved strategy file names this node too, and its entry must count as matched.
  PinIfMatched(work, node, /*before=*/0);
  if (node.pin) node.pin->entry.reset();  // A node of a bprop, or one that is computed again.
  return AppendExpanded(work, std::move(node), {.entry = 0});
}

}  // namespace partita
