// Strategies as users write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tensor/shape.h"

namespace partita {

// How one dimension is cut: into a number of pieces, or along named axes of a device matrix.
struct DimStrategy {
  // Written "*": as many pieces as the other cuts leave ranks for.
  static constexpr int64_t kRest = 0;

  int64_t pieces = 1;
  std::vector<std::string> axes;

  bool operator==(const DimStrategy&) const = default;
};

// For each operand, an entry for each of its dimensions.
using OperandStrategies = std::vector<std::vector<DimStrategy>>;

struct Strategy {
  OperandStrategies inputs;
  OperandStrategies outputs;  // Empty to leave the results as they are computed.
  Shape device_matrix;
  std::vector<std::string> alias_name;
  std::vector<Shape> units;  // Empty, or shaped like `inputs`.
  bool in_python = false;    // Where named axes are written as calls of a Layout.
};

inline constexpr int kMaxMicroBatches = 1024;

struct StrategyEntry {
  std::string match;  // A node's name or its first output's, or a glob over them.
  Strategy strategy;
  std::string origin;  // Where the user wrote it, such as "net.py:12", for messages.
  // It may match nothing: for example, it may be meant for another stage of a split graph.
  bool optional = false;
  std::optional<int> stage;  // Of a pipeline.
  bool cuts = true;          // If not, it only gives the stage.
  bool advisory = false;  // Cuts that do not suit the operator's ranks are ignored, with a warning.
  std::optional<int> micro_batches;  // An entry that gives these is about no operator.
};

inline StrategyEntry MicroBatchesEntry(int count) {
  return {.optional = true, .cuts = false, .micro_batches = count};
}

// The pattern that matches `name` and nothing else.
std::string EscapeGlob(const std::string& name);

OperandStrategies InPieces(const std::vector<Shape>& pieces);
std::string ToString(const OperandStrategies& operands);  // "((2,4),(4,1))"

// The same as the author of `like` would type it, so that it can be pasted: "((2,),("*",1))".
std::string AsTyped(const OperandStrategies& operands, const Strategy& like);

}  // namespace partita
