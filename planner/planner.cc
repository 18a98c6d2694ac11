#include "planner/planner.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/passes/gradient.h"
#include "planner/cost/cost.h"
#include "planner/cost/packing.h"
#include "planner/lower/lower.h"
#include "planner/prepare/passes.h"
#include "planner/search/search.h"
#include "planner/show/explain.h"
#include "tensor/error.h"

namespace partita {

// The plan for one way of answering the graph's requests for gradients.
struct Planner::Attempt {
  Attempt(Graph given, const PlanOptions& options, const Evaluator& evaluator, bool recompute_all) {
    Preparation work = {std::move(given), options, evaluator, recompute_all};
    Prepare(work);
    graph = std::move(work.graph);
    record = std::move(work.record);
    const std::vector<double> kernels = UncutSeconds(options.machine, graph);
    machine = WithDrift(options.machine, kernels, options.ranks);
    if (options.mode == Mode::kAutoParallel) {
      PlaceAutomatically(options, std::reduce(kernels.begin(), kernels.end()));
    } else {
      placements = PlaceByBatch(graph, options.cutting_ranks());
      plan = Lower(graph, placements, options.ranks, machine);
    }
    plan.mutable_warnings()->Add(work.warnings.begin(), work.warnings.end());
  }

  // As an earlier plan for a similar shape if that fits, and else by a search.
  void PlaceAutomatically(const PlanOptions& options, double work) {
    const std::optional<uint64_t> outline = options.precedents ? OutlineOf(graph) : std::nullopt;
    if (const Precedent* like = outline ? options.precedents->Like(*outline, work) : nullptr) {
      placements = PlaceLike(graph, *like);
      plan = Lower(graph, placements, options.ranks, machine);
      plan.set_follows_precedent(true);
      if (plan.peak_memory_bytes() <= options.memory_limit.bytes) return;
    }
    if (options.precedents) options.precedents->MarkHeld(graph);
    search = std::make_unique<Search>(
        graph, SearchOptions{options.ranks, machine, options.memory_limit.bytes,
                             options.search_mode == SearchMode::kShardingPropagation});
    placements = search->best().placements;
    plan = Lower(graph, placements, options.ranks, machine);
    plan.set_optimality_gap(search->gap());
    plan.set_some_cuts_untried(search->some_untried());
    if (outline && !search->limited())
      precedent = std::make_shared<Precedent>(PrecedentOf(*outline, work, graph, placements));
  }

  // Less is better: of those that fit the faster, and of the others the smaller.
  std::pair<int64_t, double> Rank(int64_t limit) const {
    return {std::max(plan.peak_memory_bytes(), limit), plan.predicted_seconds()};
  }

  Graph graph;
  StrategyRecord record;
  Machine machine;
  std::unique_ptr<Search> search;
  std::vector<Placement> placements;
  pb::Plan plan;
  std::shared_ptr<const Precedent> precedent;
};

Planner::Planner(Graph graph, PlanOptions options, const Evaluator& evaluator)
    : options_(std::move(options)) {
  if (options_.ranks < 1 || options_.ranks > kMaxRanks) {
    throw InputError("the number of ranks must be from 1 to {}, not {}", kMaxRanks, options_.ranks);
  }
  if (options_.machine.ranks_per_host >= options_.ranks) options_.machine.ranks_per_host = 0;
  if (!options_.fuses) options_.fusion.level = 0;
  const bool ignores = options_.mode < Mode::kSemiAutoParallel && !options_.strategies.empty();
  if (ignores) options_.strategies.clear();
  std::optional<Graph> again;
  if (std::ranges::any_of(graph.nodes, IsGradientRequest)) again = graph;
  best_ = std::make_unique<Attempt>(std::move(graph), options_, evaluator, false);
  if (again && best_->search && best_->search->limited()) {
    auto recomputing = std::make_unique<Attempt>(std::move(*again), options_, evaluator, true);
    const int64_t limit = options_.memory_limit.bytes;
    if (recomputing->Rank(limit) < best_->Rank(limit)) best_ = std::move(recomputing);
  }
  options_.machine = best_->machine;
  options_.peek = nullptr;  // It need not outlive this call.
  MarkPacked(best_->graph, best_->plan);
  const std::string mode(Name(options_.mode));
  best_->plan.set_mode(mode);
  best_->plan.set_decides(options_.decides);
  if (ignores) {
    best_->plan.add_warnings(fmt::format(
        "mode {} ignores strategies; auto_parallel and semi_auto_parallel follow them", mode));
  }
  CheckMemory();
}

Planner::~Planner() = default;

const pb::Plan& Planner::plan() const { return best_->plan; }

std::shared_ptr<const Precedent> Planner::precedent() const { return best_->precedent; }

pb::Plan Planner::TakePlan() && { return std::move(best_->plan); }

void Planner::CheckMemory() {
  const MemoryLimit& limit = options_.memory_limit;
  const int64_t peak = best_->plan.peak_memory_bytes();
  if (peak <= limit.bytes) return;
  const bool searched = best_->search != nullptr;
  const std::string message = fmt::format(
      "{} {}, {} for each rank: {} {} ({} bytes), with {}; use {}, or raise {}",
      searched ? "no plan was found that fits" : "the plan does not fit", limit.origin,
      FormatBytes(limit.bytes), searched ? "the least found is" : "it takes", FormatBytes(peak),
      peak, WhatFills(best_->plan),
      searched ? "more ranks or smaller inputs" : "the mode auto_parallel", limit.setting);
  if (!limit.only_warn) throw InputError("{}", message);
  best_->plan.add_warnings(message);
}

std::vector<StrategyEntry> Planner::Strategies() const {
  return best_->record.Entries(best_->graph, best_->placements, options_.ranks);
}

std::string Planner::Explain(const std::string& name) const {
  return partita::Explain(best_->graph, best_->plan, FindNode(best_->graph, name),
                          best_->search.get(), options_.memory_limit.bytes);
}

pb::Plan MakePlan(Graph graph, const PlanOptions& options, const Evaluator& evaluator) {
  return Planner(std::move(graph), options, evaluator).TakePlan();
}

}  // namespace partita
