#include "planner/prepare/pin.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/factor_classes.h"
#include "planner/strategy/resolve.h"
#include "tensor/error.h"

namespace partita {

namespace {

// A strategy speaks of the ranks of its operator's stage.
int RanksFor(const PlanOptions& options, const Node& node) {
  const std::vector<Team>& teams = options.teams;
  if (node.stage && std::cmp_less(node.stage->stage, teams.size()))
    return teams[node.stage->stage].size;
  const auto [fewest, most] = std::ranges::minmax_element(teams, {}, &Team::size);
  if (teams.empty() || fewest->size == most->size) return options.cutting_ranks();
  throw StrategyError(
      "{} has a strategy, but the stages have from {} to {} ranks; pin its stage too, or use a "
      "number of stages that divides the ranks",
      Describe(node), fewest->size, most->size);
}

}  // namespace

void PinNodes(Preparation& work) {
  const size_t entries = work.options.strategies.size();
  for (Node& node : work.graph.nodes) {
    work.record.NoteNode(work.graph, node);
    PinIfMatched(work, node, entries);
    if (!node.bprop) continue;
    Bprop pinned = *node.bprop;
    for (Node& part : pinned.nodes) PinIfMatched(work, part, entries);
    node.bprop = std::make_shared<Bprop>(std::move(pinned));
  }
}

void PinIfMatched(Preparation& work, Node& node, size_t before) {
  const Control control = node.op->control;
  if (IsGradientRequest(node) || control > Control::kState) return;
  const auto [match, staged] =
      work.matcher.Match(node.name, work.graph.values[node.outputs[0]].name,
                         /*takes_cuts=*/control != Control::kNested);
  if (staged && (!node.stage || *staged < node.stage->entry))
    node.stage = StagePin{work.options.strategies[*staged].stage.value(), *staged};
  if (!match || *match >= before) return;
  const StrategyEntry& entry = work.options.strategies[*match];
  try {
    node.pin = Resolve(work.graph, node, entry.strategy, RanksFor(work.options, node));
  } catch (const StrategyError& error) {
    std::string message = error.what();
    if (!entry.origin.empty()) message = fmt::format("{}: {}", entry.origin, message);
    if (work.options.teams.size() > 1) {
      message += fmt::format(" (a strategy cuts over the ranks of one of the {} stages)",
                             work.options.teams.size());
    }
    if (!entry.advisory) throw StrategyError("{}", message);
    work.warnings.push_back("a sharding is ignored, of " + message);
    return;
  }
  node.pin->entry = match;
}

bool CutsFactor(const ShardingRule& rule, const Sharding& sharding, Factor::Kind kind) {
  for (size_t f = 0; f < rule.factors.size(); ++f) {
    if (rule.factors[f].kind == kind && !sharding[f].axes.empty()) return true;
  }
  return false;
}

Sharding DimCuts(const FactorMap& operand, const Sharding& sharding) {
  Sharding cuts;
  for (const std::optional<size_t> f : operand) cuts.push_back(f ? sharding[*f] : FactorCut());
  return cuts;
}

// Each factor of a part is cut as the pin cuts the dimensions of its class (see FactorClasses).
// Where the pin cuts a sum and has an out_strategy, the parts after that sum are cut as the
// out_strategy says. The sum is then a reduce-scatter and not an all-reduce.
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
      !pin.outputs.empty() && CutsFactor(node.rule, pin.sharding, Factor::Kind::kReduced);

  std::set<ValueId> summed;
  for (size_t n = 0; n < body.nodes.size(); ++n) {
    Node& part = body.nodes[n];
    const bool late =
        std::ranges::any_of(part.inputs, [&](ValueId v) { return summed.contains(v); });
    Pin part_pin;
    for (size_t f = 0; f < part.rule.factors.size(); ++f) {
      const size_t loop = classes.OfFactor(n, f);
      FactorCut cut = (late && after.contains(loop) ? after : before)[loop];
      if (cut.blocks != 0) cut.blocks = std::gcd(cut.blocks, part.rule.factors[f].size);
      part_pin.sharding.push_back(cut);
    }
    // Two loops of one part can be in one class, as those of x times its transpose are.
    DropClashingCuts(part.rule, part_pin.sharding);
    if (late || (scatters && CutsFactor(part.rule, part_pin.sharding, Factor::Kind::kReduced))) {
      summed.insert(part.outputs.begin(), part.outputs.end());
    }
    for (size_t i = 0; i < pin.outputs.size(); ++i) {
      if (part.outputs == std::vector{body.outputs[i].value}) part_pin.outputs = {pin.outputs[i]};
    }
    if (part.op->control == Control::kNone) part.pin = part_pin;
  }
}

}  // namespace partita
