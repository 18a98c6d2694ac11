#include "planner/search/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "graph/control/flat.h"
#include "planner/cost/cost.h"

namespace partita {
namespace {

std::string Spelled(const Sharding& sharding) {
  std::string text = "{";
  for (const FactorCut& cut : sharding) {
    for (const Axis& axis : cut.axes) text += fmt::format("{}:{} ", axis.size, axis.stride);
    text += fmt::format("{};", cut.blocks);
  }
  return text;
}

// Everything that the prices of a value's layouts depend on.
std::string TableKey(const Value& value) {
  return fmt::format("{} x{} {:d}{:d}{:d}{:d}{:d}{:d}", ToString(value.type), value.turns,
                     value.fused, value.can_wait, value.strided, value.for_one_run, value.tied,
                     value.borrowed);
}

// The same cut of a table, with the indices cut like its rows. A tied table is held packed.
std::optional<Sharding> ByOwner(const Graph& graph, const Node& node, Sharding sharding) {
  if (!node.rule.owned || graph.values[node.inputs[0]].tied ||
      NumElements(graph.type(node.inputs[1]).shape) < kFewestPicksByOwner)
    return std::nullopt;
  const auto [rows, picks] = *node.rule.owned;
  if (sharding[rows].axes.empty() || !sharding[picks].axes.empty()) return std::nullopt;
  sharding[picks] = {sharding[rows].axes};
  return sharding;
}

}  // namespace

int LayoutTable::Add(const Layout& layout) {
  const auto [entry, added] = ids_.try_emplace(layout, entries_.size());
  if (added) {
    entries_.push_back({&entry->first, static_cast<double>(LargestShardBytes(value_.type, layout)),
                        LoadSeconds(machine_, value_, layout, ranks_)});
  }
  return entry->second;
}

double LayoutTable::ReloadSeconds(int held, int to) const {
  constexpr double kShareOfReading = 0.1;
  constexpr double kProhibitive = 1;
  if (held == to) return 0;
  return IsFiner(value_.type, layout(to), layout(held))
             ? kShareOfReading * bytes(to) / machine_.memory_bytes_per_second
             : kProhibitive;
}

double LayoutTable::Price(int from, int to) {
  std::vector<double>& row = entries_[from].seconds;
  row.resize(entries_.size(), -1);
  return row[to] = value_.turns *
                   (RouteSeconds(machine_, value_, layout(from), layout(to)) +
                    (fused() ? SpillSeconds(machine_, value_.type, layout(from), layout(to)) : 0));
}

Catalog::Catalog(const Graph& graph, const Machine& machine, int ranks)
    : graph_(graph),
      machine_(machine),
      classes_(graph),
      candidates_(graph, ranks, machine.ranks_per_host),
      leaders_(LeadersOf(graph)),
      from_pins_(CandidatesFromPins(graph)) {
  for (const Value& value : graph.values) {
    table_of_.push_back(&tables_.try_emplace(TableKey(value), machine, value, ranks).first->second);
  }
  std::unordered_map<std::string, size_t> first;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    first_alike_.push_back(first.try_emplace(Likeness(n), n).first->second);
  }
}

// Everything that a node's menu depends on.
std::string Catalog::Likeness(size_t node) const {
  const Node& of = graph_.nodes[node];
  std::string text = std::string(of.op->name) + ToString(of.rule);
  for (size_t f = 0; f < of.rule.factors.size(); ++f) {
    text +=
        fmt::format(" {}/{}", of.rule.factors[f].size, classes_.Blocks(classes_.OfFactor(node, f)));
  }
  for (const ReachMap* reaches : {&of.rule.reaches, &of.shared_reaches}) {
    for (const auto& [place, reach] : *reaches) {
      text += fmt::format(" {},{}:{}p+{}..{}", place.first, place.second, reach.stride, reach.first,
                          reach.last);
    }
  }
  if (!of.picks.empty()) text += fmt::format(" picks by {}", of.inputs[1]);
  if (of.copies) text += " copies";
  if (of.repeats != 1) text += fmt::format(" x{}", of.repeats);
  for (const Reread reread : of.rereads) text += std::to_string(static_cast<int>(reread));
  for (const auto* values : {&of.inputs, &of.outputs}) {
    for (const ValueId id : *values) {
      const Value& value = graph_.values[id];
      text += fmt::format("{}@{}", TableKey(value), static_cast<int>(WhereaboutsOf(value)));
    }
  }
  // Attributes reach a price only through `work`. Other nodes may differ in them, and be alike.
  if (of.op->work != nullptr) text += ToString(of.attributes);
  if (of.lead && leaders_[node] != node) {
    text += fmt::format("led by {}", first_alike_[leaders_[node]]);
    for (const std::optional<size_t> f : of.lead->factors)
      text += f ? fmt::format(" {}", *f) : " -";
    return text;
  }
  if (of.update) text += "update";
  for (const size_t axes : {2, 3})
    text += fmt::format("cuts {}", fmt::join(candidates_.FactorsToCut(node, axes), ","));
  for (const Sharding& sharding : from_pins_[node]) text += Spelled(sharding);
  if (of.pin) text += "pin" + Spelled(of.pin->sharding);
  if (of.pin && !of.pin->outputs.empty()) text += std::to_string(node);
  return text;
}

void Catalog::AddCandidate(size_t node, const Placement& placement, Menu& menu) const {
  const Node& of = graph_.nodes[node];
  double seconds =
      KernelSeconds(machine_, *of.op, of.attributes, LargestShards(graph_, of, placement));
  if (const std::optional<Exchange> exchange = ExchangeOf(machine_, graph_, of, placement))
    seconds += exchange->seconds;
  seconds *= TurnsOf(graph_, of);
  for (size_t i = 0; i < of.inputs.size(); ++i) {
    menu.inputs[i].push_back(TableOf(of.inputs[i]).Add(placement.fetched[i]));
  }
  for (size_t i = 0; i < of.outputs.size(); ++i) {
    LayoutTable& table = TableOf(of.outputs[i]);
    menu.computed[i].push_back(table.Add(placement.computed[i]));
    menu.delivered[i].push_back(table.Add(placement.delivered[i]));
    menu.finished[i].push_back(table.Add(Reduced(placement.delivered[i])));
    if (placement.delivered[i] == placement.computed[i]) continue;
    seconds += table.Seconds(menu.computed[i].back(), menu.delivered[i].back());
  }
  menu.seconds.push_back(seconds);
  menu.shardings.push_back(placement.sharding);
}

// 12 heads can go over 16 ranks as whole heads, with 4 ranks idle, and then no Reshape moves them.
std::optional<Sharding> Catalog::InWholeBlocks(size_t node, Sharding sharding) const {
  bool differs = false;
  for (size_t f = 0; f < sharding.size(); ++f) {
    const int64_t blocks = classes_.Blocks(classes_.OfFactor(node, f));
    const int pieces = CountOf(sharding[f].axes);
    if (blocks >= pieces || 2 * blocks <= pieces ||
        blocks == graph_.nodes[node].rule.factors[f].size)
      continue;
    sharding[f].blocks = blocks;
    differs = true;
  }
  return differs ? std::optional(std::move(sharding)) : std::nullopt;
}

const Menu& Catalog::MenuOf(size_t node, const Axes& mesh) {
  const auto [entry, added] = menus_.try_emplace({first_alike_[node], mesh});
  Menu& menu = entry->second;
  if (!added) return menu;
  const Node& of = graph_.nodes[node];
  menu.inputs.resize(of.inputs.size());
  menu.computed = menu.delivered = menu.finished = std::vector<LayoutIds>(of.outputs.size());
  if (leaders_[node] != node) {
    for (const Sharding& led : MenuOf(leaders_[node], mesh).shardings)
      AddCandidate(node, PlacementOf(node, Following(of, led)), menu);
    return menu;
  }
  std::vector<Sharding> shardings =
      of.pin ? std::vector<Sharding>{of.pin->sharding} : candidates_.On(mesh, node);
  for (size_t c = 0, count = of.pin ? 0 : shardings.size(); c < count; ++c) {
    if (std::optional<Sharding> whole = InWholeBlocks(node, shardings[c]))
      shardings.push_back(*std::move(whole));
  }
  shardings.insert(shardings.end(), from_pins_[node].begin(), from_pins_[node].end());
  for (size_t c = 0, count = of.pin ? 0 : shardings.size(); c < count; ++c) {
    if (std::optional<Sharding> by_owner = ByOwner(graph_, of, shardings[c]))
      shardings.push_back(*std::move(by_owner));
  }
  std::vector<Placement> taken;
  for (const Sharding& sharding : shardings) {
    Placement placement = PlacementOf(node, Unrepeated(of, sharding, CountOf(mesh)));
    const auto same = [&](const Placement& other) {
      return other.inputs == placement.inputs && other.computed == placement.computed;
    };
    if (std::ranges::any_of(taken, same)) continue;
    AddCandidate(node, taken.emplace_back(std::move(placement)), menu);
  }
  return menu;
}

}  // namespace partita
