#include "planner/strategy/strategy.h"

#include <fmt/format.h>

namespace partita {
namespace {

std::string Tuple(const std::vector<std::string>& items) {
  return fmt::format("({}{})", fmt::join(items, ","), items.size() == 1 ? "," : "");
}

std::string Typed(const DimStrategy& dim, bool named) {
  if (dim.pieces == DimStrategy::kRest) return R"("*")";
  if (dim.axes.empty()) return named && dim.pieces == 1 ? R"("None")" : std::to_string(dim.pieces);
  std::vector<std::string> names;
  for (const std::string& axis : dim.axes) names.push_back('"' + axis + '"');
  return names.size() == 1 ? names[0] : Tuple(names);
}

}  // namespace

OperandStrategies InPieces(const std::vector<Shape>& pieces) {
  OperandStrategies operands;
  for (const Shape& operand : pieces) {
    std::vector<DimStrategy>& dims = operands.emplace_back();
    for (const int64_t count : operand) dims.push_back({count});
  }
  return operands;
}

std::string ToString(const OperandStrategies& operands) {
  std::vector<std::string> texts;
  for (const std::vector<DimStrategy>& operand : operands) {
    std::vector<std::string> dims;
    for (const DimStrategy& dim : operand) {
      const std::string count = dim.pieces == DimStrategy::kRest ? "*" : std::to_string(dim.pieces);
      dims.push_back(dim.axes.empty() ? count : fmt::format("{}", fmt::join(dim.axes, "+")));
    }
    texts.push_back(fmt::format("({})", fmt::join(dims, ",")));
  }
  return fmt::format("({})", fmt::join(texts, ","));
}

std::string AsTyped(const OperandStrategies& operands, const Strategy& like) {
  const bool named = !like.alias_name.empty();
  std::vector<std::string> texts;
  for (const std::vector<DimStrategy>& operand : operands) {
    std::vector<std::string> dims;
    for (const DimStrategy& dim : operand) dims.push_back(Typed(dim, named));
    texts.push_back(named && like.in_python ? fmt::format("layout({})", fmt::join(dims, ","))
                                            : Tuple(dims));
  }
  return Tuple(texts);
}

std::string EscapeGlob(const std::string& name) {
  std::string escaped;
  for (const char c : name) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace partita
