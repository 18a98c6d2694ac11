#include "planner/planner.h"

#include <utility>

#include "graph/error.h"
#include "planner/cost/cost.h"
#include "planner/lower/lower.h"
#include "planner/search/search.h"
#include "planner/show/explain.h"
#include "planner/strategy/apply.h"

namespace partita {
namespace {

int CuttingRanks(const PlanOptions& options) {
  return options.mode == Mode::kStandAlone ? 1 : options.ranks;
}

}  // namespace

Planner::Planner(Graph graph, PlanOptions options, const Evaluator& evaluator)
    : graph_(std::move(graph)), options_(std::move(options)) {
  if (options_.ranks < 1 || options_.ranks > kMaxRanks) {
    throw InputError("the number of ranks must be from 1 to {}, not {}", kMaxRanks, options_.ranks);
  }
  if (options_.machine.ranks_per_host >= options_.ranks) options_.machine.ranks_per_host = 0;
  const std::string mode(kModeNames.at(static_cast<size_t>(options_.mode)));
  std::vector<std::string> warnings;
  if (options_.mode < Mode::kSemiAutoParallel && !options_.strategies.empty()) {
    warnings.push_back(fmt::format(
        "mode {} ignores strategies; auto_parallel and semi_auto_parallel follow them", mode));
    options_.strategies.clear();
  }
  record_ = ApplyStrategies(graph_, options_.strategies, CuttingRanks(options_), warnings);
  Simplify(graph_, evaluator);
  MarkFusion(graph_, options_.fusion, warnings);
  options_.machine = WithDrift(options_.machine, graph_, options_.ranks);
  Place();
  plan_ = Lower(graph_, placements_, options_.ranks, options_.machine);
  plan_.set_mode(mode);
  if (search_) plan_.set_optimality_gap(search_->gap());
  plan_.mutable_warnings()->Add(warnings.begin(), warnings.end());
  CheckMemory();
}

Planner::~Planner() = default;

void Planner::Place() {
  if (options_.mode != Mode::kAutoParallel) {
    placements_ = PlaceByBatch(graph_, CuttingRanks(options_));
    return;
  }
  search_ = std::make_unique<Search>(
      graph_, SearchOptions{options_.ranks, options_.machine, options_.memory_limit.bytes,
                            options_.search_mode == SearchMode::kShardingPropagation});
  placements_ = search_->best().placements;
}

void Planner::CheckMemory() {
  const MemoryLimit& limit = options_.memory_limit;
  const int64_t peak = plan_.peak_memory_bytes();
  if (peak <= limit.bytes) return;
  const std::string message = fmt::format(
      "{} {}, {} for each rank: {} {} ({} bytes), with {}; use {}, or raise {}",
      search_ ? "no plan was found that fits" : "the plan does not fit", limit.origin,
      FormatBytes(limit.bytes), search_ ? "the least found is" : "it takes", FormatBytes(peak),
      peak, WhatFills(plan_), search_ ? "more ranks or smaller inputs" : "the mode auto_parallel",
      limit.setting);
  if (!limit.only_warn) throw InputError("{}", message);
  plan_.add_warnings(message);
}

std::vector<StrategyEntry> Planner::Strategies() const {
  return record_.Entries(graph_, placements_, options_.ranks);
}

std::string Planner::Explain(const std::string& name) const {
  return partita::Explain(graph_, plan_, FindNode(graph_, name), search_.get(),
                          options_.memory_limit.bytes);
}

pb::Plan MakePlan(Graph graph, const PlanOptions& options, const Evaluator& evaluator) {
  return Planner(std::move(graph), options, evaluator).plan();
}

}  // namespace partita
