// Reads the plan of a pipeline, for the planner and the engine.
#pragma once

#include <functional>

#include "proto/plan.pb.h"
#include "tensor/layout.h"

namespace partita {

inline constexpr int kAgreement = -1;  // As a call's part.

Team TeamOfStage(const pb::Plan& plan, int stage);
inline int CallsOf(const pb::Plan& plan, const pb::Part& part) {
  return part.kind() == pb::Part::closing ? 1 : plan.micro_batches();
}
Span RowsOf(const pb::Plan& plan, int micro_batch);
// 1 for one of the smaller micro-batches, and else 0.
int FormOf(const pb::Plan& plan, int micro_batch);
const pb::Plan& PlanFor(const pb::Plan& plan, const pb::Part& part, int micro_batch);
const pb::Tensor& TensorFor(const pb::Plan& plan, int tensor, int micro_batch);

// A link that takes a micro-batch's rows out of the whole batch, and one that puts them in. Both
// stay within a stage.
bool Slices(const pb::Plan& plan, const pb::Link& link);
bool Joins(const pb::Plan& plan, const pb::Link& link);
// The box that `rank` has at the link's end, in the coordinates of the tensor at its start.
Box BoxWanted(const pb::Plan& plan, const pb::Link& link, int micro_batch, int rank);

// Calls `visit` for the plan itself, and for that of each part with its stage's ranks.
void ForEachPlan(const pb::Plan& plan,
                 const std::function<void(const pb::Plan&, const Team&)>& visit);

// What a stage's plans take on one of its ranks: their arena, their constants and their kernels'.
int64_t BytesOfParts(const pb::Plan& plan, int stage, int rank);

// For people to read: a plan with the operators, transfers and steps of all parts in turn, and a
// transfer for each link between ranks. It keeps the pipeline's schedule, but cannot run.
pb::Plan Flattened(const pb::Plan& plan);

}  // namespace partita
