#include "planner/strategy/strategy_file.h"

#include <fmt/format.h>

#include <cmath>

#include "proto/json.h"
#include "proto/strategy.pb.h"
#include "tensor/error.h"
#include "tensor/file.h"

namespace partita {
namespace {

using google::protobuf::Value;

int64_t ReadCount(const Value& value, const char* field) {
  const double number = value.number_value();
  if (number < 1 || number > kMaxElements || number != std::trunc(number)) {
    throw InputError("{} has {}, where a whole number from 1 on belongs", field,
                     value.has_number_value() ? fmt::format("{}", number) : "something else");
  }
  return static_cast<int64_t>(number);
}

DimStrategy ReadDim(const Value& value, const char* field) {
  DimStrategy dim;
  if (value.string_value() == "*") {
    dim.pieces = DimStrategy::kRest;
  } else if (value.has_string_value()) {
    if (value.string_value() != "None") dim.axes.push_back(value.string_value());
  } else if (value.has_list_value()) {
    for (const Value& axis : value.list_value().values()) {
      if (!axis.has_string_value()) throw InputError("{} is nested too deep", field);
      dim.axes.push_back(axis.string_value());
    }
  } else if (!value.has_null_value()) {
    dim.pieces = ReadCount(value, field);
  }
  return dim;
}

template <typename Item>
std::vector<std::vector<Item>> ReadOperands(const Value& value, const char* field,
                                            Item (*read)(const Value&, const char*)) {
  std::vector<std::vector<Item>> operands;
  if (value.kind_case() == Value::KIND_NOT_SET || value.has_null_value()) return operands;
  const auto items = [&](const Value& list) -> const auto& {
    if (!list.has_list_value()) {
      throw InputError("{} must be a list with one list for each tensor, as in [[2, 4], [4, 1]]",
                       field);
    }
    return list.list_value().values();
  };
  for (const Value& operand : items(value)) {
    std::vector<Item>& dims = operands.emplace_back();
    for (const Value& dim : items(operand)) dims.push_back(read(dim, field));
  }
  return operands;
}

StrategyEntry ReadEntry(const pb::StrategyFile::Entry& entry) {
  if (entry.match().empty()) throw InputError("it has no \"match\"");
  const bool only_stage = entry.has_stage() && !entry.has_out_strategy() && !entry.has_units() &&
                          entry.device_matrix().empty() && entry.alias_name().empty();
  if (!entry.has_in_strategy() && !only_stage) throw InputError("it has no \"in_strategy\"");
  if (entry.stage() < 0) throw InputError("stages count from 0, so there is no {}", entry.stage());
  return {
      .match = entry.match(),
      .strategy = {.inputs = ReadOperands(entry.in_strategy(), "in_strategy", ReadDim),
                   .outputs = ReadOperands(entry.out_strategy(), "out_strategy", ReadDim),
                   .device_matrix = {entry.device_matrix().begin(), entry.device_matrix().end()},
                   .alias_name = {entry.alias_name().begin(), entry.alias_name().end()},
                   .units = ReadOperands(entry.units(), "units", ReadCount)},
      .stage = entry.has_stage() ? std::optional(entry.stage()) : std::nullopt,
      .cuts = entry.has_in_strategy()};
}

// Plans and messages show a strategy as ((2,4),(4,1)), which may be pasted as it is.
std::string WithBrackets(std::string text) {
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    char& c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted && (c == '(' || c == ')')) c = c == '(' ? '[' : ']';
  }
  return text;
}

void WriteDim(const DimStrategy& dim, bool named, Value& value) {
  if (dim.pieces == DimStrategy::kRest) {
    value.set_string_value("*");
  } else if (dim.axes.size() == 1) {
    value.set_string_value(dim.axes[0]);
  } else if (!dim.axes.empty()) {
    for (const std::string& axis : dim.axes)
      value.mutable_list_value()->add_values()->set_string_value(axis);
  } else if (named && dim.pieces == 1) {
    value.set_null_value(google::protobuf::NULL_VALUE);
  } else {
    value.set_number_value(static_cast<double>(dim.pieces));
  }
}

void WriteOperands(const OperandStrategies& operands, bool named, Value& value) {
  for (const std::vector<DimStrategy>& operand : operands) {
    google::protobuf::ListValue& dims =
        *value.mutable_list_value()->add_values()->mutable_list_value();
    for (const DimStrategy& dim : operand) WriteDim(dim, named, *dims.add_values());
  }
}

std::string EntryText(const StrategyEntry& from) {
  const Strategy& strategy = from.strategy;
  const bool named = !strategy.alias_name.empty();
  pb::StrategyFile::Entry entry;
  entry.set_match(from.match);
  if (from.stage) entry.set_stage(*from.stage);
  if (!from.cuts) return ToCompactJson(entry);
  for (const int64_t size : strategy.device_matrix) entry.add_device_matrix(static_cast<int>(size));
  entry.mutable_alias_name()->Add(strategy.alias_name.begin(), strategy.alias_name.end());
  entry.mutable_in_strategy()->mutable_list_value();  // Even for an operator without inputs.
  WriteOperands(strategy.inputs, named, *entry.mutable_in_strategy());
  if (!strategy.outputs.empty())
    WriteOperands(strategy.outputs, named, *entry.mutable_out_strategy());
  if (!strategy.units.empty())
    WriteOperands(InPieces(strategy.units), false, *entry.mutable_units());
  return ToCompactJson(entry);
}

}  // namespace

std::string StrategyFileText(const std::vector<StrategyEntry>& entries) {
  std::vector<std::string> lines;
  std::string batches;
  for (const StrategyEntry& entry : entries) {
    if (entry.micro_batches) {
      batches = fmt::format("\n  \"micro_batches\": {},", *entry.micro_batches);
    } else {
      lines.push_back("\n    " + EntryText(entry));
    }
  }
  return fmt::format("{{\n  \"version\": {},{}\n  \"ops\": [{}\n  ]\n}}\n", kStrategyFileVersion,
                     batches, fmt::join(lines, ","));
}

std::vector<StrategyEntry> ReadStrategyFile(const std::string& path) {
  pb::StrategyFile file;
  ParseJsonFile(path, WithBrackets(ReadText(path)), kStrategyFileVersion, file);
  std::vector<StrategyEntry> entries;
  for (const pb::StrategyFile::Entry& entry : file.ops()) {
    try {
      entries.push_back(ReadEntry(entry));
    } catch (const InputError& error) {
      throw InputError("{}: entry {} (\"{}\"): {}", path, entries.size() + 1, entry.match(),
                       error.what());
    }
  }
  if (!file.has_micro_batches()) return entries;
  if (file.micro_batches() < 1 || file.micro_batches() > kMaxMicroBatches)
    throw InputError("{}: micro_batches must be from 1 to {}", path, kMaxMicroBatches);
  entries.push_back(MicroBatchesEntry(file.micro_batches()));
  return entries;
}

}  // namespace partita
