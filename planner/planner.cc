#include "planner/planner.h"

#include <span>
#include <string>

#include "graph/error.h"
#include "planner/lower/lower.h"
#include "planner/placement.h"
#include "planner/strategy/apply.h"

namespace partita {

pb::Plan MakePlan(Graph graph, const PlanOptions& options, const Evaluator& evaluator) {
  if (options.ranks < 1 || options.ranks > kMaxRanks) {
    throw InputError("the number of ranks must be from 1 to {}, not {}", kMaxRanks, options.ranks);
  }
  const std::string mode(kModeNames.at(static_cast<size_t>(options.mode)));
  std::vector<std::string> warnings;
  std::span<const StrategyEntry> strategies = options.strategies;
  if (options.mode < Mode::kSemiAutoParallel && !strategies.empty()) {
    warnings.push_back(
        fmt::format("mode {} ignores strategies; semi_auto_parallel follows them", mode));
    strategies = {};
  }
  ApplyStrategies(graph, strategies, options.ranks, warnings);
  Simplify(graph, evaluator);
  const std::vector<Placement> placements =
      options.mode == Mode::kStandAlone ? PlaceWhole(graph) : PlaceByBatch(graph, options.ranks);
  pb::Plan plan = Lower(graph, placements, options.ranks, options.machine);
  plan.set_mode(mode);
  plan.mutable_warnings()->Add(warnings.begin(), warnings.end());
  return plan;
}

}  // namespace partita
