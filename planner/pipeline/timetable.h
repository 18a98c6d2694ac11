// Puts a pipeline's calls in order, and predicts its time and memory.
#pragma once

#include "planner/pipeline/assemble.h"

namespace partita {

// The schedule is 1F1B: a stage runs some micro-batches forwards, and from then on one backwards
// for each that it runs forwards. Stage i of p holds 1 + `lead` * (p - 1 - i) micro-batches. A lead
// of 1 takes least memory, and one of 2 keeps the stages busy while their results travel.
pb::Plan Scheduled(Assembly assembly, const std::vector<Site>& sites, const PlanOptions& options,
                   int lead);

}  // namespace partita
