// The outer search of a pipeline: how many stages, and how many micro-batches.
#pragma once

#include <memory>

#include "graph/passes/simplify.h"
#include "planner/pipeline/pipeline.h"

namespace partita {

// The plan that a pipeline has to beat: one stage, and no micro-batches.
struct Rival {
  double overflow = 0;  // As in Pipeline.
  double seconds = 0;
};

// The number of stages that the options ask for, or kAutomatic.
int StagesWanted(const PlanOptions& options);

// Estimates every staging that the options allow, and plans the most promising for as long as they
// could still win. Returns null if none is better than the rival, or if the graph has too few
// operators for its stages. Throws StrategyError.
std::unique_ptr<Pipeline> FindPipeline(const Graph& graph, const PlanOptions& options,
                                       const Evaluator& evaluator, std::optional<Rival> rival);

}  // namespace partita
