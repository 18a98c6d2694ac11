#include "graph/rule.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

namespace partita {
namespace {

std::string FactorName(const ShardingRule& rule, std::optional<size_t> factor) {
  if (!factor) return "_";
  const auto is_one = [](const Factor& f) { return f.size == 1 && !f.cuttable(); };
  if (is_one(rule.factors[*factor])) return "1";
  constexpr std::string_view kLetters = "ijklmnopqrstuvwxyzabcdefgh";
  size_t letter = 0;
  for (size_t f = 0; f < *factor; ++f) letter += is_one(rule.factors[f]) ? 0 : 1;
  return std::string(1 + (letter / kLetters.size()), kLetters[letter % kLetters.size()]);
}

std::string OperandsText(const ShardingRule& rule, const std::vector<FactorMap>& operands) {
  std::vector<std::string> texts;
  for (const FactorMap& operand : operands) {
    std::vector<std::string> names;
    for (const std::optional<size_t> factor : operand) {
      const bool halo = &operands == &rule.inputs && rule.Reaches(texts.size(), names.size());
      names.push_back((halo ? "~" : "") + FactorName(rule, factor));
    }
    texts.push_back(fmt::format("({})", fmt::join(names, ",")));
  }
  return fmt::format("{}", fmt::join(texts, ","));
}

Layout LayoutOf(const ShardingRule& rule, const Sharding& sharding, const FactorMap& operand,
                const Shape& shape) {
  Layout layout = WholeLayout(shape.size());
  for (size_t d = 0; d < shape.size(); ++d) {
    const std::optional<size_t> factor = operand[d];
    if (!factor || sharding[*factor].axes.empty()) continue;
    FactorCut cut = sharding[*factor];
    if (cut.blocks == 0) cut.blocks = rule.factors[*factor].size;
    layout.dims[d] = CutOf(shape[d], cut);
  }
  return layout;
}

}  // namespace

size_t ShardingRule::AddFactor(int64_t size, Factor::Kind kind) {
  factors.push_back({size, kind});
  return factors.size() - 1;
}

void ShardingRule::SetReach(size_t input, size_t dim, int64_t size, const Reach& reach) {
  factors[inputs[input][dim].value()].size = reach.size;
  if (reach != Reach{.size = size, .copied = reach.copied}) reaches[{input, dim}] = reach;
}

Shape ShardingRule::LoopSizes(size_t input, Shape shape) const {
  for (size_t d = 0; d < shape.size(); ++d) {
    if (Reaches(input, d)) shape[d] = reaches.at({input, d}).size;
  }
  return shape;
}

bool ShardingRule::HasReach(size_t factor) const {
  return std::ranges::any_of(reaches, [&](const auto& entry) {
    return inputs[entry.first.first][entry.first.second] == factor;
  });
}

bool ShardingRule::InInputs(size_t factor) const {
  return std::ranges::any_of(
      inputs, [&](const FactorMap& map) { return std::ranges::count(map, factor) > 0; });
}

std::string ToString(const ShardingRule& rule) {
  std::string text = OperandsText(rule, rule.inputs) + " -> " + OperandsText(rule, rule.outputs);
  for (const Factor::Kind kind : {Factor::Kind::kReduced, Factor::Kind::kWhole}) {
    std::vector<std::string> names;
    for (size_t f = 0; f < rule.factors.size(); ++f) {
      const std::string name = FactorName(rule, f);
      if (rule.factors[f].kind == kind && name != "1" && f != rule.shared) names.push_back(name);
    }
    if (names.empty()) continue;
    text += fmt::format("; {} {}", kind == Factor::Kind::kWhole ? "whole" : Name(rule.reduction),
                        fmt::join(names, ","));
  }
  return rule.shared ? text + "; shared " + FactorName(rule, rule.shared) : text;
}

Cut CutOf(int64_t size, const FactorCut& cut) {
  return MakeCut(size, cut.axes, size == 0 ? 1 : size / cut.blocks);
}

Layout InputLayout(const ShardingRule& rule, const Sharding& sharding, size_t input,
                   const Shape& shape) {
  Layout layout = LayoutOf(rule, sharding, rule.inputs[input], rule.LoopSizes(input, shape));
  for (size_t d = 0; d < shape.size(); ++d) {
    Cut& cut = layout.dims[d];
    if (!rule.Reaches(input, d)) continue;
    cut.halo = rule.reaches.at({input, d});
    // An uncut loop is given the whole dimension, unless it reads at most half of that.
    if (cut.axes.empty() && (shape[d] == 0 || 2 * SpanOf(shape[d], cut, 0).size() > shape[d]))
      cut.halo.reset();
  }
  return layout;
}

Layout OutputLayout(const ShardingRule& rule, const Sharding& sharding, size_t output,
                    const Shape& shape) {
  Layout layout = LayoutOf(rule, sharding, rule.outputs[output], shape);
  const bool by_owner = IsByOwner(rule, sharding);
  for (size_t f = 0; f < rule.factors.size(); ++f) {
    if (by_owner && (f == rule.owned->rows || f == rule.owned->picks)) continue;
    if (rule.factors[f].kind != Factor::Kind::kReduced || f == rule.shared ||
        std::ranges::count(rule.outputs[output], f) > 0) {
      continue;
    }
    layout.partial.insert(layout.partial.end(), sharding[f].axes.begin(), sharding[f].axes.end());
  }
  layout.partial = Sorted(layout.partial);
  if (!layout.partial.empty()) layout.reduction = rule.reduction;
  return layout;
}

bool IsByOwner(const ShardingRule& rule, const Sharding& sharding) {
  return rule.owned && !sharding[rule.owned->rows].axes.empty() &&
         sharding[rule.owned->rows].axes == sharding[rule.owned->picks].axes;
}

Axes ExchangeAxes(const ShardingRule& rule, const Sharding& sharding) {
  if (rule.owned && IsByOwner(rule, sharding)) return sharding[rule.owned->rows].axes;
  return rule.shared ? sharding[*rule.shared].axes : Axes();
}

void DropClashingCuts(const ShardingRule& rule, Sharding& sharding) {
  const bool by_owner = IsByOwner(rule, sharding);
  Axes used;
  for (size_t f = 0; f < sharding.size(); ++f) {
    Axes& axes = sharding[f].axes;
    if (by_owner && f == rule.owned->picks) {
      sharding[f] = sharding[rule.owned->rows].axes.empty() ? FactorCut() : sharding[f];
    } else if (std::ranges::find_first_of(used, axes) != used.end()) {
      sharding[f] = {};
    }
    used.insert(used.end(), axes.begin(), axes.end());
  }
}

void DropWholeCuts(const ShardingRule& rule, Sharding& sharding) {
  for (size_t f = 0; f < sharding.size(); ++f) {
    if (!rule.factors[f].cuttable()) sharding[f] = {};
  }
}

Axes UsedAxes(const Sharding& sharding) {
  Axes axes;
  for (const FactorCut& cut : sharding) {
    for (const Axis& axis : cut.axes) {
      if (std::ranges::count(axes, axis) == 0) axes.push_back(axis);
    }
  }
  return axes;
}

bool FillsInOrder(const Sharding& sharding, int ranks) {
  const auto same = [](const FactorCut& cut, const Axis& axis) {
    return Merged(cut.axes) == Merged({axis});
  };
  const Shape pieces = PiecesOf(sharding);
  return NumElements(pieces) == CountOf(UsedAxes(sharding)) &&
         std::ranges::equal(sharding, DeviceMatrix(pieces, ranks), same);
}

Shape PiecesOf(const Sharding& sharding) {
  Shape pieces;
  for (const FactorCut& cut : sharding) pieces.push_back(CountOf(cut.axes));
  return pieces;
}

}  // namespace partita
