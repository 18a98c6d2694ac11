#include "planner/planner.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/passes/gradient.h"
#include "planner/cost/cost.h"
#include "planner/cost/packing.h"
#include "planner/lower/lower.h"
#include "planner/pipeline/batch.h"
#include "planner/pipeline/staging.h"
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
      LowerWithin(options);
    }
    plan.mutable_warnings()->Add(work.warnings.begin(), work.warnings.end());
  }

  // As an earlier plan for a similar shape if that fits, and else by a search.
  void PlaceAutomatically(const PlanOptions& options, double work) {
    const std::optional<uint64_t> outline = options.precedents ? OutlineOf(graph) : std::nullopt;
    if (const Precedent* like = outline ? options.precedents->Like(*outline, work) : nullptr) {
      placements = PlaceLike(graph, *like);
      LowerWithin(options);
      plan.set_follows_precedent(true);
      if (plan.peak_memory_bytes() <= options.memory_limit.bytes) return;
    }
    if (options.precedents) options.precedents->MarkHeld(graph);
    search = std::make_unique<Search>(
        graph, SearchOptions{options.ranks, machine, options.memory_limit.bytes,
                             options.search_mode == SearchMode::kShardingPropagation,
                             /*bounds=*/options.pipeline_stages != kAutomatic});
    placements = search->best().placements;
    LowerWithin(options);
    plan.set_optimality_gap(search->gap());
    plan.set_some_cuts_untried(search->some_untried());
    if (outline && !search->limited())
      precedent = std::make_shared<Precedent>(PrecedentOf(*outline, work, graph, placements));
  }

  // Transfers go on in the background if there is memory for that.
  void LowerWithin(const PlanOptions& options) {
    plan = Lower(graph, placements, options.ranks, machine, /*overlaps=*/true);
    if (plan.overlapped_seconds() > 0 && plan.peak_memory_bytes() > options.memory_limit.bytes)
      plan = Lower(graph, placements, options.ranks, machine);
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
  for (const StrategyEntry& entry : options_.strategies) {
    if (options_.micro_batches == kAutomatic)
      options_.micro_batches = entry.micro_batches.value_or(kAutomatic);
  }
  const bool names_stages =
      std::ranges::any_of(graph.nodes,
                          [](const Node& node) { return node.stage && node.stage->stage > 0; }) ||
      std::ranges::any_of(options_.strategies,
                          [](const StrategyEntry& entry) { return entry.stage > 0; });
  PlanEitherWay(std::move(graph), evaluator, names_stages);
  options_.peek = nullptr;  // It need not outlive this call.
  const std::string mode(Name(options_.mode));
  chosen().set_mode(mode);
  chosen().set_decides(options_.decides);
  if (ignores) {
    chosen().add_warnings(fmt::format(
        "mode {} ignores strategies; auto_parallel and semi_auto_parallel follow them", mode));
  }
  WarnOfMissingStages(names_stages);
  CheckMemory();
}

void Planner::WarnOfMissingStages(bool names_stages) {
  const int wanted = StagesWanted(options_);
  if (options_.mode == Mode::kStandAlone) {
    if (options_.pipeline_stages > 1 || options_.micro_batches > 1)
      chosen().add_warnings("mode stand_alone ignores pipeline stages and micro-batches");
  } else if (wanted == 1 && names_stages) {
    chosen().add_warnings("there is one pipeline stage, so the pins of stages are ignored");
  } else if (wanted > std::max(plan().stages_size(), 1)) {
    chosen().add_warnings(
        fmt::format("the graph has too few operators for {} stages, so it has one", wanted));
  }
}

void Planner::PlanEitherWay(Graph graph, const Evaluator& evaluator, bool names_stages) {
  const int stages = StagesWanted(options_);
  const bool cuts_batch = options_.micro_batches > 1 && options_.mode != Mode::kStandAlone;
  const bool is_staged =
      std::ranges::any_of(graph.inputs,
                          [](const GraphInput& input) {
                            return IsWeight(input) && input.layout && input.layout->team.size > 0;
                          }) ||
      (options_.precedents && options_.precedents->has_stages());
  // With a rival that fits, the search keeps to the stages that the weights are on.
  const bool open = stages == kAutomatic && !cuts_batch && !names_stages;
  if (open && !is_staged) {
    PlanWhole(graph, evaluator);
    const auto limit = static_cast<double>(options_.memory_limit.bytes);
    const auto peak = static_cast<double>(best_->plan.peak_memory_bytes());
    pipeline_ =
        FindPipeline(graph, options_, evaluator,
                     Rival{std::max((peak / limit) - 1, 0.0), best_->plan.predicted_seconds()});
  } else if (open) {
    pipeline_ = FindPipeline(graph, options_, evaluator, Rival{0, INFINITY});
  } else if (stages != 1 || cuts_batch) {
    pipeline_ = FindPipeline(graph, options_, evaluator, std::nullopt);
  }
  if (!pipeline_ && stages > 1 && cuts_batch) {
    PlanOptions one_stage = options_;
    one_stage.pipeline_stages = 1;
    pipeline_ = FindPipeline(graph, one_stage, evaluator, std::nullopt);
  }
  if (pipeline_) {
    best_ = nullptr;
    return;
  }
  if (!best_) PlanWhole(std::move(graph), evaluator);
  options_.machine = best_->machine;
  MarkPacked(best_->graph, best_->plan);
}

// What lies on one stage's ranks is fetched for each run, unless the plan is to overwrite it.
void Planner::PlanWhole(Graph graph, const Evaluator& evaluator) {
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    GraphInput& input = graph.inputs[i];
    if (!input.layout || input.layout->team.size == 0) continue;
    input.layout.reset();
    input.kept = std::ranges::count(graph.outputs, i, &GraphOutput::laid_out_as) > 0;
    graph.values[input.value].steady = false;
  }
  PlanOptions options = options_;
  options.machine = MachineOf(options_.machine, options_.ranks, {0, options_.ranks});
  std::optional<Graph> again;
  if (std::ranges::any_of(graph.nodes, IsGradientRequest)) again = graph;
  best_ = std::make_unique<Attempt>(std::move(graph), options, evaluator, false);
  if (again && best_->search && best_->search->limited()) {
    auto recomputing = std::make_unique<Attempt>(std::move(*again), options, evaluator, true);
    const int64_t limit = options_.memory_limit.bytes;
    if (recomputing->Rank(limit) < best_->Rank(limit)) best_ = std::move(recomputing);
  }
}

Planner::~Planner() = default;

pb::Plan& Planner::chosen() const { return pipeline_ ? pipeline_->plan() : best_->plan; }

const pb::Plan& Planner::plan() const { return chosen(); }

std::shared_ptr<const Precedent> Planner::precedent() const {
  return best_ ? best_->precedent : nullptr;
}

pb::Plan Planner::TakePlan() && { return std::move(chosen()); }

void Planner::CheckMemory() {
  const MemoryLimit& limit = options_.memory_limit;
  const int stage = pipeline_ ? pipeline_->FullestStage() : 0;
  const int64_t bytes = pipeline_ ? pipeline_->LimitOf(stage) : limit.bytes;
  const int64_t peak =
      pipeline_ ? plan().stages(stage).peak_memory_bytes() : plan().peak_memory_bytes();
  if (peak <= bytes) return;
  const bool searched = options_.mode == Mode::kAutoParallel;
  const std::string message = fmt::format(
      "{} {}, {} for each rank: {} {} ({} bytes), with {}; use {}, or raise {}",
      searched ? "no plan was found that fits" : "the plan does not fit", limit.origin,
      FormatBytes(bytes), searched ? "the least found is" : "it takes", FormatBytes(peak), peak,
      pipeline_ ? WhatFillsStage(plan(), stage) : WhatFills(plan()),
      searched ? "more ranks or smaller inputs" : "the mode auto_parallel", limit.setting);
  if (!limit.only_warn) throw InputError("{}", message);
  chosen().add_warnings(message);
}

std::vector<StrategyEntry> Planner::Strategies() const {
  return pipeline_ ? pipeline_->Strategies()
                   : best_->record.Entries(best_->graph, best_->placements, options_.ranks);
}

std::string Planner::Explain(const std::string& name) const {
  if (pipeline_) return pipeline_->Explain(name);
  return partita::Explain(best_->graph, best_->plan, FindNode(best_->graph, name),
                          best_->search.get(), options_.memory_limit.bytes);
}

pb::Plan MakePlan(Graph graph, const PlanOptions& options, const Evaluator& evaluator) {
  return Planner(std::move(graph), options, evaluator).TakePlan();
}

}  // namespace partita
