// The planner's front door: a graph and strategies in, a Plan out.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/graph.h"
#include "graph/simplify.h"
#include "planner/cost/machine.h"
#include "planner/strategy/strategy.h"
#include "proto/plan.pb.h"

namespace partita {

// How an operator without a strategy is cut. The first two ignore strategies.
enum class Mode : uint8_t { kStandAlone, kDataParallel, kSemiAutoParallel };

inline constexpr std::array<std::string_view, 3> kModeNames = {"stand_alone", "data_parallel",
                                                               "semi_auto_parallel"};

struct PlanOptions {
  int ranks = 1;
  Mode mode = Mode::kSemiAutoParallel;
  std::vector<StrategyEntry> strategies;
  Machine machine;
};

// Throws StrategyError for a strategy that cannot be planned.
pb::Plan MakePlan(Graph graph, const PlanOptions& options, const Evaluator& evaluator);

}  // namespace partita
