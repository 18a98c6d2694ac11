#include "planner/show/page.h"

#include <string_view>
#include <vector>

#include "planner/cost/cost.h"
#include "planner/show/page_template.h"
#include "planner/show/text.h"
#include "proto/codec.h"
#include "proto/json.h"
#include "proto/page.pb.h"
#include "proto/pipeline.h"

namespace partita {
namespace {

struct Held {
  TensorType type;
  Layout layout;

  TensorType ShardOf(int rank) const { return {type.dtype, BoxOf(type.shape, layout, rank).shape}; }
};

Whereabouts WhereaboutsIn(const pb::Plan& plan, int tensor) {
  const pb::Tensor::Storage storage = plan.tensors(tensor).storage();
  if (storage == pb::Tensor::input) return Whereabouts::kInput;
  if (storage == pb::Tensor::constant || plan.tensors(tensor).packed())
    return Whereabouts::kConstant;
  return IsFused(plan, tensor) ? Whereabouts::kFused : Whereabouts::kComputed;
}

void AddStep(const pb::Plan& plan, const Machine& machine, const std::vector<Held>& tensors,
             const pb::Step& step, int rank, pb::Page::Rank& totals) {
  if (step.kind() == pb::Step::transfer) {
    const pb::Transfer& transfer = plan.transfers(step.index());
    const Held& from = tensors[step.inputs(0)];
    const Hop hop = {static_cast<Pattern>(transfer.kind()), from.layout,
                     tensors[step.outputs(0)].layout, AxesOf(transfer.group_axes())};
    const int64_t bytes = ElementsReceived(from.type.shape, hop, rank) * SizeOf(from.type.dtype);
    totals.set_received_bytes(totals.received_bytes() + static_cast<double>(bytes));
  } else if (step.kind() == pb::Step::kernel) {
    Shards shards;
    const auto add = [&](int tensor, Types& types) {
      types.push_back(tensors[tensor].ShardOf(rank));
      shards.places.push_back(WhereaboutsIn(plan, tensor));
    };
    for (const int input : step.inputs()) add(input, shards.inputs);
    for (const int output : step.outputs()) add(output, shards.outputs);
    if (shards.outputs[0].bytes() == 0) return;
    const pb::Op& op = plan.ops(step.index());
    totals.set_kernel_seconds(totals.kernel_seconds() +
                              KernelSeconds(machine, *FindOp(op.type()), AttributesOf(op), shards));
  }
}

void AddRun(const pb::Plan& plan, const Machine& machine, int first_rank, pb::Page& page) {
  std::vector<Held> tensors;
  for (const pb::Tensor& tensor : plan.tensors())
    tensors.push_back({TypeOf(tensor), LayoutOf(tensor)});
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    pb::Page::Rank& totals = *page.mutable_ranks(first_rank + rank);
    int64_t memory = plan.arena_bytes();
    for (int t = 0; t < plan.tensors_size(); ++t) {
      if (IsResident(plan.tensors(t))) memory += tensors[t].ShardOf(rank).bytes();
    }
    totals.set_memory_bytes(static_cast<double>(memory));
    for (const pb::Step& step : plan.steps()) AddStep(plan, machine, tensors, step, rank, totals);
  }
}

// A stage's ranks are shown with the memory of its fullest, and with equal shares of what is sent.
void AddPipeline(const pb::Plan& plan, const Machine& machine, pb::Page& page) {
  for (const pb::Part& part : plan.pipeline().parts()) {
    const Team team = TeamOfStage(plan, part.stage());
    const Machine own = MachineOf(machine, plan.ranks(), team);
    for (int j = 0; j < CallsOf(plan, part); ++j)
      AddRun(PlanFor(plan, part, j), own, team.first, page);
  }
  for (const pb::Stage& stage : plan.stages()) {
    for (const int rank : stage.ranks())
      page.mutable_ranks(rank)->set_memory_bytes(static_cast<double>(stage.peak_memory_bytes()));
  }
  for (const pb::Link& link : plan.pipeline().links()) {
    const Team team = LayoutOf(plan.tensors(link.to())).team;
    const int ranks = team.SizeAmong(plan.ranks());
    for (int rank = team.first; rank < team.first + ranks; ++rank) {
      pb::Page::Rank& totals = *page.mutable_ranks(rank);
      totals.set_received_bytes(totals.received_bytes() +
                                (static_cast<double>(link.bytes()) / ranks));
    }
  }
}

}  // namespace

std::string PlanPage(const pb::Plan& plan, const Machine& machine, const std::string& title) {
  pb::Page page;
  page.set_title(title);
  page.set_summary(PlanSummary(plan, /*with_stages=*/false));
  *page.mutable_plan() = Flattened(plan);
  for (int rank = 0; rank < plan.ranks(); ++rank) page.add_ranks();
  if (plan.has_pipeline()) {
    AddPipeline(plan, machine, page);
  } else {
    AddRun(plan, machine, 0, page);
  }
  // Protobuf's JSON writes < and > as escapes, so no name can end the script element.
  constexpr std::string_view kMark = "PAGE_DATA";
  std::string html(kPageTemplate);
  return html.replace(html.find(kMark), kMark.size(), ToCompactJson(page));
}

}  // namespace partita
