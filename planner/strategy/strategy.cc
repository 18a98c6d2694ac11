#include "planner/strategy/strategy.h"

#include <fmt/format.h>

namespace partita {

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

std::string EscapeGlob(const std::string& name) {
  std::string escaped;
  for (const char c : name) {
    if (c == '*' || c == '?' || c == '[' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

}  // namespace partita
