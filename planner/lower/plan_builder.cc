#include "planner/lower/plan_builder.h"

#include <algorithm>

#include "graph/passes/access.h"
#include "planner/cost/cost.h"
#include "proto/codec.h"

namespace partita {
namespace {

// A part of a dense shard is dense if it is cut in one dimension, with only single rows outside it.
bool SliceStaysDense(const Shape& shape, const Hop& hop) {
  const Shape largest = LargestShard(shape, hop.to);
  bool several_rows = false;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (several_rows && hop.from.dims[d] != hop.to.dims[d]) return false;
    several_rows = several_rows || largest[d] > 1;
  }
  return true;
}

}  // namespace

PlanBuilder::PlanBuilder(int ranks, const Machine& machine) : machine_(machine) {
  plan_.set_ranks(ranks);
}

int PlanBuilder::AddTensor(const std::string& name, const TensorType& type, const Layout& layout,
                           pb::Tensor::Storage storage) {
  pb::Tensor& added = *plan_.add_tensors();
  added.set_name(name);
  added.set_storage(storage);
  Encode(type, layout, added);
  dense_.push_back(true);
  return plan_.tensors_size() - 1;
}

void PlanBuilder::AddStep(pb::Step::Kind kind, int index, const std::vector<int>& inputs,
                          const std::vector<int>& outputs) {
  pb::Step& step = *plan_.add_steps();
  step.set_kind(kind);
  step.set_index(index);
  step.mutable_inputs()->Add(inputs.begin(), inputs.end());
  step.mutable_outputs()->Add(outputs.begin(), outputs.end());
}

int PlanBuilder::AddAlias(int input, const std::string& name, const TensorType& type,
                          const Layout& layout, bool dense, bool all_elements) {
  const int alias = AddTensor(name, type, layout, pb::Tensor::alias);
  const int base = BaseOf(plan_, input);
  dense_[alias] = dense_[input] && dense;
  tensor(alias).set_base(base);
  tensor(alias).set_fills_base(dense_[alias] && all_elements &&
                               (base == input || tensor(input).fills_base()));
  return alias;
}

int PlanBuilder::AddCopy(int input) {
  const pb::Tensor& from = tensor(input);
  const int copy = AddTensor(from.name(), TypeOf(from), LayoutOf(from));
  AddStep(pb::Step::copy, 0, {input}, {copy});
  return copy;
}

// Decided on global shapes, so that the steps are the same on every rank.
int PlanBuilder::AddView(int op, const Node& node, int input, const Value& output,
                         const Layout& layout) {
  const Shape from = TypeOf(tensor(input)).shape;
  const Shape& to = output.type.shape;
  if (!dense_[input] && !ViewsAnyStrides(node, from, to)) input = AddCopy(input);
  const bool dense = IsDense(node.op->view(DenseWindow(from), to, node.attributes).value());
  const int alias = AddAlias(input, output.name, output.type, layout, dense,
                             NumElements(from) == NumElements(to));
  AddStep(pb::Step::view, op, {input}, {alias});
  return alias;
}

int PlanBuilder::AddSlice(int input, const Hop& hop) {
  const TensorType type = TypeOf(tensor(input));
  const int slice = AddAlias(input, tensor(input).name(), type, hop.to,
                             SliceStaysDense(type.shape, hop), /*all_elements=*/false);
  AddStep(pb::Step::slice, 0, {input}, {slice});
  return slice;
}

// This visits every rank, so the result is kept for the same hop in the next layer.
PlanBuilder::Traffic PlanBuilder::TrafficOf(const Shape& shape, const Hop& hop) {
  const auto [entry, added] = traffic_.try_emplace({shape, hop.from, hop.to});
  for (int rank = 0; added && rank < plan_.ranks(); ++rank) {
    const int64_t elements = ElementsReceived(shape, hop, rank);
    entry->second.elements += elements;
    entry->second.receivers += elements > 0 ? 1 : 0;
  }
  return entry->second;
}

int PlanBuilder::AddPartOf(int whole, int input, const Layout& layout) {
  const int part = AddAlias(whole, tensor(input).name(), TypeOf(tensor(input)), layout,
                            /*dense=*/false, /*all_elements=*/false);
  for (const Cut& cut : layout.dims)
    tensor(part).add_corner(cut.halo ? -static_cast<int64_t>(cut.halo->first) : 0);
  return part;
}

int PlanBuilder::AddHop(int input, const Hop& hop, const Errand& errand) {
  if (hop.pattern == Pattern::kSlice) return AddSlice(input, hop);
  const TensorType type = TypeOf(tensor(input));
  const Traffic traffic = TrafficOf(type.shape, hop);
  if (traffic.elements == 0) return AddSlice(input, hop);
  pb::Transfer transfer;
  transfer.set_bytes(traffic.elements * SizeOf(type.dtype));
  transfer.set_receivers(traffic.receivers);
  transfer.set_tensor(tensor(input).name());
  transfer.set_kind(static_cast<pb::Transfer::Kind>(hop.pattern));
  transfer.set_predicted_seconds(errand.seconds);
  transfer.set_op(errand.op);
  if (errand.turns > 1) transfer.set_turns(errand.turns);
  Encode(hop.group, *transfer.mutable_group_axes());

  // A transport would walk a transposed view element by element. For a halo, that is still less.
  if (!HasHalo(hop.to)) input = MakeDense(input);
  std::vector<int> outputs = {errand.into ? AddPartOf(*errand.into, input, hop.to)
                                          : AddTensor(transfer.tensor(), type, hop.to)};
  const bool by_hosts = WorksByHosts(machine_, hop);
  // Of scattered ranks the planner does not know which share a host, so it leaves the way open.
  transfer.set_by_hosts(by_hosts || machine_.scattered);
  const int64_t scratch = AlgorithmOf(hop.pattern).scratch_elements(type, hop, by_hosts);
  if (scratch > 0) {
    outputs.push_back(AddTensor(transfer.tensor() + " (transfer buffer)", {type.dtype, {scratch}},
                                WholeLayout(1)));
  }
  AddStep(pb::Step::transfer, plan_.transfers_size(), {input}, outputs);
  *plan_.add_transfers() = std::move(transfer);
  return outputs[0];
}

}  // namespace partita
