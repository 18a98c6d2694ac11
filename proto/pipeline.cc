#include "proto/pipeline.h"

#include <algorithm>
#include <set>

#include "proto/codec.h"

namespace partita {
namespace {

// Where a micro-batch begins in the whole batch's tensor.
int64_t OffsetOf(const pb::Plan& plan, int tensor, int micro_batch) {
  const pb::Tensor& part = TensorFor(plan, tensor, micro_batch);
  const Span rows = RowsOf(plan, micro_batch);
  return part.shape(part.batch_dim()) / rows.size() * rows.start;
}

void Append(const pb::Plan& plan, const pb::Part& part, pb::Plan& flat) {
  const pb::Plan& own = part.plans(0);
  const int tensors = flat.tensors_size();
  const int ops = flat.ops_size();
  const int transfers = flat.transfers_size();
  const int steps = flat.steps_size();
  int groups = 0;
  for (const pb::Step& step : flat.steps()) groups = std::max(groups, GroupNumberOf(step));
  const auto renumbered = [&](int group) { return group == 0 ? 0 : group + groups; };
  for (const pb::Tensor& tensor : own.tensors()) {
    pb::Tensor& added = *flat.add_tensors() = tensor;
    added.set_base(tensor.base() + tensors);
    Encode(TeamOfStage(plan, part.stage()), *added.mutable_layout());
  }
  for (const pb::Op& op : own.ops()) {
    pb::Op& added = *flat.add_ops() = op;
    added.set_stage(part.stage());
    added.set_fusion(renumbered(op.fusion()));
  }
  for (const pb::Transfer& transfer : own.transfers()) {
    pb::Transfer& added = *flat.add_transfers() = transfer;
    added.set_stage(part.stage());
    if (transfer.op() >= 0) added.set_op(transfer.op() + ops);
    if (CallsOf(plan, part) > 1)
      added.set_turns(std::max(transfer.turns(), 1.0) * CallsOf(plan, part));
  }
  for (const pb::Step& step : own.steps()) {
    pb::Step& added = *flat.add_steps() = step;
    added.set_index(step.index() + (step.kind() == pb::Step::transfer ? transfers : ops));
    added.set_fusion(renumbered(step.fusion()));
    added.set_merge(renumbered(step.merge()));
    if (step.ends_before() > 0) added.set_ends_before(step.ends_before() + steps);
    for (int& input : *added.mutable_inputs()) input += tensors;
    for (int& output : *added.mutable_outputs()) output += tensors;
  }
}

void AppendSend(const pb::Plan& plan, const pb::Link& link, pb::Plan& flat) {
  const pb::Tensor& to = plan.tensors(link.to());
  const Team team = LayoutOf(to).team;
  const int times = to.each() ? plan.micro_batches() : 1;
  pb::Step& step = *flat.add_steps();
  step.set_kind(pb::Step::transfer);
  step.set_index(flat.transfers_size());
  step.add_inputs(link.from());
  step.add_outputs(link.to());
  pb::Transfer& transfer = *flat.add_transfers();
  transfer.set_kind(pb::Transfer::send);
  transfer.set_tensor(to.name());
  transfer.set_bytes(link.bytes() / times);
  transfer.set_receivers(team.SizeAmong(plan.ranks()));
  transfer.set_predicted_seconds(link.predicted_seconds());
  transfer.set_op(-1);
  const Team from = LayoutOf(plan.tensors(link.from())).team;
  std::vector<int> ends;
  for (int rank = 0; rank < plan.ranks(); ++rank) {
    if (from.Has(rank) || team.Has(rank)) ends.push_back(rank);
  }
  AppendList(ends, *transfer.mutable_groups());
  if (times > 1) transfer.set_turns(times);
  while (plan.stages(transfer.stage()).ranks(0) < team.first)
    transfer.set_stage(transfer.stage() + 1);
}

}  // namespace

Team TeamOfStage(const pb::Plan& plan, int stage) {
  return {plan.stages(stage).ranks(0), plan.stages(stage).ranks_size()};
}

Span RowsOf(const pb::Plan& plan, int micro_batch) {
  return SpanOf(plan.pipeline().rows(), {{{plan.micro_batches(), 1}}}, micro_batch);
}

int FormOf(const pb::Plan& plan, int micro_batch) {
  return RowsOf(plan, micro_batch).size() < RowsOf(plan, plan.micro_batches() - 1).size() ? 1 : 0;
}

const pb::Plan& PlanFor(const pb::Plan& plan, const pb::Part& part, int micro_batch) {
  return part.plans(part.plans_size() > 1 ? FormOf(plan, micro_batch) : 0);
}

const pb::Tensor& TensorFor(const pb::Plan& plan, int tensor, int micro_batch) {
  return plan.tensors(tensor).each() && FormOf(plan, micro_batch) == 1
             ? plan.pipeline().smaller_tensors(tensor)
             : plan.tensors(tensor);
}

bool Slices(const pb::Plan& plan, const pb::Link& link) {
  return !plan.tensors(link.from()).each() && plan.tensors(link.to()).has_batch_dim();
}

bool Joins(const pb::Plan& plan, const pb::Link& link) {
  return plan.tensors(link.from()).has_batch_dim() && !plan.tensors(link.to()).each();
}

Box BoxWanted(const pb::Plan& plan, const pb::Link& link, int micro_batch, int rank) {
  const pb::Tensor& to = TensorFor(plan, link.to(), micro_batch);
  Box box = BoxOf(TypeOf(to).shape, LayoutOf(to), rank);
  if (Slices(plan, link)) box.offset[to.batch_dim()] += OffsetOf(plan, link.to(), micro_batch);
  if (Joins(plan, link))
    box.offset[plan.tensors(link.from()).batch_dim()] -= OffsetOf(plan, link.from(), micro_batch);
  return box;
}

void ForEachPlan(const pb::Plan& plan,
                 const std::function<void(const pb::Plan&, const Team&)>& visit) {
  visit(plan, {});
  for (const pb::Part& part : plan.pipeline().parts()) {
    const Team team = plan.stages_size() > 1 ? TeamOfStage(plan, part.stage()) : Team();
    for (const pb::Plan& own : part.plans()) visit(own, team);
  }
}

int64_t BytesOfParts(const pb::Plan& plan, int stage, int rank) {
  int64_t arena = 0;
  int64_t bytes = 0;
  std::set<std::string> loaded;  // The plans share what they read from files.
  for (const pb::Part& part : plan.pipeline().parts()) {
    if (part.stage() != stage) continue;
    for (const pb::Plan& own : part.plans()) {
      arena = std::max(arena, own.arena_bytes() + KernelMemoryBytes(own));
      for (const pb::Tensor& tensor : own.tensors()) {
        if (tensor.storage() != pb::Tensor::constant) continue;
        const TensorType type = TypeOf(tensor);
        const Box box = BoxOf(type.shape, LayoutOf(tensor), rank - plan.stages(stage).ranks(0));
        if (tensor.source().path().empty() || loaded.insert(tensor.SerializeAsString()).second)
          bytes += TensorType{type.dtype, box.shape}.bytes();
      }
    }
  }
  return arena + bytes;
}

pb::Plan Flattened(const pb::Plan& plan) {
  pb::Plan flat = plan;
  if (!plan.has_pipeline()) {
    pb::Stage& stage = *flat.add_stages();
    for (int rank = 0; rank < plan.ranks(); ++rank) stage.add_ranks(rank);
    stage.set_predicted_seconds(plan.predicted_seconds());
    stage.set_peak_memory_bytes(plan.peak_memory_bytes());
    flat.set_micro_batches(1);
  }
  const pb::Pipeline& pipeline = plan.pipeline();
  std::vector<bool> shown(pipeline.links_size());
  const auto send = [&](const auto& is_due) {
    for (int l = 0; l < pipeline.links_size(); ++l) {
      if (shown[l] || pipeline.links(l).bytes() == 0 || !is_due(pipeline.links(l))) continue;
      shown[l] = true;
      AppendSend(plan, pipeline.links(l), flat);
    }
  };
  for (int p = 0; p < pipeline.parts_size(); ++p) {
    const pb::Part& part = pipeline.parts(p);
    send([&](const pb::Link& link) { return std::ranges::count(part.inputs(), link.to()) > 0; });
    Append(plan, part, flat);
    flat.mutable_pipeline()->mutable_parts(p)->clear_plans();
  }
  send([](const pb::Link& /*link*/) { return true; });
  for (const pb::Op& op : flat.ops()) flat.mutable_stages(op.stage())->add_ops(op.name());
  for (pb::Tensor& tensor : *flat.mutable_tensors()) tensor.clear_source();
  if (flat.has_pipeline()) flat.mutable_pipeline()->clear_smaller_tensors();
  return flat;
}

}  // namespace partita
