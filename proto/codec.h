// Converts between the plan's messages and the graph's types, for the planner and the engine.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "graph/attributes.h"
#include "proto/plan.pb.h"
#include "tensor/layout.h"
#include "tensor/source.h"

namespace partita {

template <typename T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

void Encode(const Axes& axes, Repeated<pb::Axis>& message);
void Encode(const Attributes& attributes, pb::Op& op);
void Encode(const TensorType& type, const Layout& layout, pb::Tensor& tensor);
void Encode(const Team& team, pb::Layout& layout);
void Encode(const Source& source, pb::Tensor& tensor);

Axes AxesOf(const Repeated<pb::Axis>& message);
Axes DeviceMatrixOf(const pb::Op& op);
Attributes AttributesOf(const pb::Op& op);
TensorType TypeOf(const pb::Tensor& tensor);
Layout LayoutOf(const pb::Tensor& tensor);
Source SourceOf(const pb::Tensor& tensor);

// The index of the tensor in whose memory tensor `index` lies; itself unless it is an alias.
int BaseOf(const pb::Plan& plan, int index);
// Whether the tensor has memory of its own, outside the arena.
bool IsResident(const pb::Tensor& tensor);
int64_t LargestShardBytes(const pb::Tensor& tensor);
// What all ranks together receive in a run's transfers, if its loops make the turns expected.
int64_t BytesTransferred(const pb::Plan& plan);

// Whether the tensor, or its base, is inside a fusion and never whole.
bool IsFused(const pb::Plan& plan, int tensor);

// Whether the step starts, tests or ends a loop.
inline bool IsMarker(const pb::Step& step) { return step.kind() >= pb::Step::start; }

// Whether the step's index is that of an operator.
inline bool IsOperator(const pb::Step& step) {
  return step.kind() == pb::Step::kernel || step.kind() == pb::Step::view || IsMarker(step);
}

// For each step, the number of loops around it. A loop's markers are inside it.
std::vector<int> DepthsOf(const pb::Plan& plan);

// Whether an operator that has an exchange looks up rows. Others share the work on a factor.
inline bool WorksByOwner(const pb::Op& op) { return op.type() == "Gather" || op.type() == "SumAt"; }

// On a rank: what the kernels that communicate keep, and the most working memory of any kernel.
int64_t KernelMemoryBytes(const pb::Plan& plan);

// The number that steps which run together share: their fusion's or their merge's. 0 for none.
inline int GroupNumberOf(const pb::Step& step) {
  return step.fusion() != 0 ? step.fusion() : step.merge();
}
// The first and the last of the steps that run together with this one.
std::pair<int, int> StepsRunWith(const pb::Plan& plan, int step);

inline constexpr int kNotAlongLoop = -1;
inline constexpr int kThroughReach = -2;

// For each of a kernel's loops, the dimension of an operand. Outputs count after the inputs.
std::span<const int32_t> LoopDims(const pb::Step& step, size_t operand);

// `MatMul "up"` or `all_reduce of "y"`: how logs and messages name a step.
std::string Describe(const pb::Plan& plan, const pb::Step& step);

}  // namespace partita
