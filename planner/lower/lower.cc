#include "planner/lower/lower.h"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "graph/control/flat.h"
#include "graph/passes/updates.h"
#include "planner/cost/cost.h"
#include "planner/fusion/fusion.h"
#include "planner/lower/memory.h"
#include "planner/lower/merge.h"
#include "planner/lower/overlap.h"
#include "planner/lower/plan_builder.h"
#include "planner/strategy/resolve.h"
#include "proto/codec.h"
#include "proto/json.h"

namespace partita {
namespace {

// An axis for each factor, as a strategy in counts has them, or else the axes that cut something.
Axes DeviceMatrixOf(const Sharding& sharding, int ranks) {
  if (FillsInOrder(sharding, ranks)) return DeviceMatrix(PiecesOf(sharding), ranks);
  Axes axes = UsedAxes(sharding);
  std::ranges::sort(axes, std::greater(), &Axis::stride);
  return axes;
}

pb::Step::Kind KindOfStepFor(const Node& node) {
  const Control control = node.op->control;
  if (control == Control::kStart) return pb::Step::start;
  if (control == Control::kTest) return pb::Step::test;
  return control == Control::kEnd ? pb::Step::end : pb::Step::kernel;
}

class Lowering {
 public:
  Lowering(const Graph& graph, int ranks, const Machine& machine)
      : graph_(graph),
        machine_(machine),
        builder_(ranks, machine),
        plan_(builder_.plan()),
        homes_(graph.values.size()),
        makers_(graph.values.size(), kNoOp),
        kept_(graph.values.size()),
        index_limits_(IndexLimits(graph)) {}

  pb::Plan Lower(const std::vector<Placement>& placements, bool overlaps) && {
    for (const ValueId value : graph_.KeptValues()) kept_[value] = true;
    for (const GraphInput& input : graph_.inputs) {
      if (input.layout) homes_[input.value] = Obtain(input.value, *input.layout, kNoOp);
    }
    for (size_t n = 0; n < graph_.nodes.size(); ++n) {
      const Control control = graph_.nodes[n].op->control;
      if (control == Control::kStart) StartLoop(n, placements);
      AddNode(graph_.nodes[n], placements[n]);
      if (control == Control::kNext) Carry(graph_.nodes[n]);
      if (control == Control::kEnd) EndLoop();
    }
    const std::vector<std::pair<int, int>> overwrites = AddOutputs();
    FuseSteps(graph_, plan_);
    MergeTransfers(plan_, machine_);
    if (overlaps) OverlapTransfers(plan_, machine_);
    CarryInPlace(plan_);
    Overwrite(overwrites);
    PlaceInArena(plan_);
    plan_.set_predicted_seconds(seconds_ - plan_.overlapped_seconds());
    return std::move(plan_);
  }

 private:
  static constexpr int kNoOp = -1;

  struct Loop {
    int first_tensor = 0;
    std::vector<int> pairs;  // The inputs of its end.
  };

  Layout LayoutAt(int tensor) const { return LayoutOf(plan_.tensors(tensor)); }

  // The tensor that holds `value` in `layout`, for the operator `reader`. If that only copies the
  // value, its output is `into`.
  int Obtain(ValueId id, const Layout& layout, int reader, std::optional<int> into = {}) {
    const Value& value = graph_.values[id];
    if (kept_[id] && !homes_[id] && HasHalo(layout)) Obtain(id, WithoutHalo(layout), reader);
    const std::optional<int> home = homes_[id];
    if (!home) {
      const auto [loaded, added] = versions_.try_emplace({id, layout});
      if (added) loaded->second = Load(id, layout);
      if (added && reader != kNoOp) seconds_ += LoadSeconds(machine_, value, layout, plan_.ranks());
      return loaded->second;
    }
    int tensor = *home;
    const Layout start = LayoutAt(tensor);
    if (start == layout) return tensor;
    // Priced as the search prices it, even if a hop on the way is there already.
    const bool first = wanted_.emplace(id, layout).second;
    if (first && value.fused)
      seconds_ += value.turns * SpillSeconds(machine_, value.type, start, layout);
    for (const Hop& hop : Route(value.type.shape, start, layout)) {
      const Errand errand = {HopSeconds(machine_, value, hop),
                             reader == kNoOp || !hop.from.partial.empty() ? makers_[id] : reader,
                             HasCopiedHalo(hop.to) ? into : std::nullopt, value.turns};
      if (first) seconds_ += value.turns * errand.seconds;
      if (errand.into) return builder_.AddHop(tensor, hop, errand);
      const auto [version, added] = versions_.try_emplace({id, hop.to});
      if (added) version->second = builder_.AddHop(tensor, hop, errand);
      tensor = version->second;
    }
    return tensor;
  }

  int Load(ValueId id, const Layout& layout) {
    const Value& value = graph_.values[id];
    const int tensor = builder_.AddTensor(
        value.name, value.type, layout, value.constant ? pb::Tensor::constant : pb::Tensor::input);
    if (kept_[id]) homes_[id] = tensor;
    if (value.constant) {
      Encode(*value.constant, builder_.tensor(tensor));
      return tensor;
    }
    pb::Port& port = *plan_.add_inputs();
    port.set_name(value.name);
    port.set_tensor(tensor);
    port.set_index_limit(index_limits_[id]);
    return tensor;
  }

  int AddResult(ValueId id, const Layout& layout) {
    return builder_.AddTensor(graph_.values[id].name, graph_.type(id), layout);
  }

  int ObtainInput(const Node& node, const Placement& placement, size_t i, std::optional<int> into) {
    const Layout& fetched = placement.fetched[i];
    int input = Obtain(node.inputs[i], fetched, plan_.ops_size(), into);
    if (fetched != placement.inputs[i])
      input = builder_.AddSlice(input, {Pattern::kSlice, fetched, placement.inputs[i]});
    // A pointwise kernel would gather a strided operand again for each row that it is broadcast to.
    constexpr int64_t kManyRows = 16;
    const bool repeated = node.op->tiling == Tiling::kPointwise &&
                          kManyRows * NumElements(graph_.type(node.inputs[i]).shape) <=
                              NumElements(graph_.type(node.outputs[0]).shape);
    const bool dense = node.op->foreign || IsByOwner(node.rule, placement.sharding) ||
                       (repeated && graph_.values[node.inputs[i]].strided);
    return dense ? builder_.MakeDense(input) : input;
  }

  void AddNode(const Node& node, const Placement& placement) {
    std::optional<int> assembled;  // An output that transfers help to fill.
    if (std::ranges::any_of(placement.inputs, HasCopiedHalo))
      assembled = AddResult(node.outputs[0], placement.computed[0]);
    std::vector<int> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      inputs.push_back(ObtainInput(node, placement, i, assembled));
    const int op = AddOp(node, placement);
    std::vector<int> outputs;
    if (assembled) {
      outputs = {*assembled};
    } else if (node.op->view != nullptr) {
      outputs = {builder_.AddView(op, node, inputs[0], graph_.values[node.outputs[0]],
                                  placement.computed[0])};
    }
    for (size_t i = outputs.size(); i < node.outputs.size(); ++i)
      outputs.push_back(AddResult(node.outputs[i], placement.computed[i]));
    if (node.op->view == nullptr) builder_.AddStep(KindOfStepFor(node), op, inputs, outputs);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const ValueId value = node.outputs[i];
      homes_[value] = outputs[i];
      makers_[value] = op;
      if (placement.delivered[i] == placement.computed[i]) continue;
      homes_[value] = Obtain(value, placement.delivered[i], op);
      // Consumers start from the delivered layout, so what led to it can be freed.
      versions_.erase(versions_.lower_bound({value, {}}), versions_.lower_bound({value + 1, {}}));
    }
  }

  int AddOp(const Node& node, const Placement& placement) {
    pb::Op& op = *plan_.add_ops();
    op.set_name(node.name);
    op.set_type(std::string(node.op->name));
    op.set_pinned(node.pin.has_value());
    op.set_source(node.source);
    const Shards shards = LargestShards(graph_, node, placement);
    op.set_predicted_seconds(KernelSeconds(machine_, *node.op, node.attributes, shards));
    if (node.op->scratch_bytes != nullptr)
      op.set_scratch_bytes(node.op->scratch_bytes(shards.inputs, shards.outputs));
    if (const std::optional<Exchange> exchange = ExchangeOf(machine_, graph_, node, placement)) {
      Encode(exchange->group, *op.mutable_exchange()->mutable_group_axes());
      op.mutable_exchange()->set_most_bytes(exchange->most.bytes * plan_.ranks());
      op.mutable_exchange()->set_memory_bytes(exchange->most.memory_bytes);
      op.set_predicted_seconds(op.predicted_seconds() + exchange->seconds);
    }
    seconds_ += TurnsOf(graph_, node) * op.predicted_seconds();
    Encode(node.attributes, op);
    for (const Shape& pieces : InputPieces(node.rule, PiecesOf(placement.sharding))) {
      if (std::cmp_less(op.in_strategy().values_size(), node.named_inputs))
        AppendList(pieces, *op.mutable_in_strategy());
    }
    const Axes matrix = DeviceMatrixOf(placement.sharding, plan_.ranks());
    for (const Axis& axis : matrix) {
      op.add_device_matrix(axis.size);
      op.add_device_strides(axis.stride);
    }
    op.set_repeat(plan_.ranks() / CountOf(matrix));
    return plan_.ops_size() - 1;
  }

  // What the loop that starts at node `start` reads of earlier values is converted before it.
  void StartLoop(size_t start, const std::vector<Placement>& placements) {
    const int64_t turns = IntAttribute(graph_.nodes[start].attributes, "turns");
    size_t end = start;
    std::set<ValueId> states;
    for (int depth = 1; depth > 0;) {
      const Node& node = graph_.nodes[++end];
      depth += (node.op->control == Control::kStart ? 1 : 0) -
               (node.op->control == Control::kEnd ? 1 : 0);
      if (node.op->control == Control::kNext) states.insert(node.lead.value().leader);
    }
    for (size_t n = start; n < end && turns != 1; ++n) {
      for (size_t i = 0; i < graph_.nodes[n].inputs.size(); ++i) {
        const ValueId input = graph_.nodes[n].inputs[i];
        const Layout& layout = placements[n].fetched[i];
        if ((homes_[input] || kept_[input]) && !states.contains(input) && !HasCopiedHalo(layout))
          Obtain(input, layout, static_cast<int>(n));
      }
    }
    loops_.push_back({plan_.tensors_size()});
  }

  // The next state needs memory that is made inside the loop, and that nothing else is carried in.
  void Carry(const Node& next) {
    Loop& loop = loops_.back();
    const int state = homes_[next.lead.value().leader].value();
    const int tensor = Obtain(next.outputs[0], LayoutAt(state), plan_.ops_size() - 1);
    int base = BaseOf(plan_, Exclusive(tensor));
    if (base == state) return;
    if (base < loop.first_tensor || !carried_.insert(base).second) base = builder_.AddCopy(tensor);
    carried_.insert({state, base});
    loop.pairs.insert(loop.pairs.end(), {state, base});
  }

  // What was converted inside the loop is not there if it makes no turn, or is an earlier turn's.
  void EndLoop() {
    const Loop& loop = loops_.back();
    plan_.mutable_steps()->rbegin()->mutable_inputs()->Add(loop.pairs.begin(), loop.pairs.end());
    std::erase_if(versions_, [&](const auto& version) {
      return version.second >= loop.first_tensor && !IsResident(plan_.tensors(version.second));
    });
    loops_.pop_back();
  }

  // A dense tensor of finished values that is all of an intermediate's memory.
  int Exclusive(int tensor) {
    const int base = BaseOf(plan_, tensor);
    const bool exclusive = plan_.tensors(base).storage() == pb::Tensor::arena &&
                           (base == tensor || plan_.tensors(tensor).fills_base());
    return exclusive ? tensor : builder_.AddCopy(tensor);
  }

  // Returns for each output that overwrites an input its index, and that input's tensor.
  std::vector<std::pair<int, int>> AddOutputs() {
    std::vector<std::pair<int, int>> overwrites;
    for (const GraphOutput& output : graph_.outputs) {
      const std::optional<int> home = homes_[output.value];
      Layout layout =
          home ? Reduced(LayoutAt(*home)) : WholeLayout(graph_.type(output.value).shape.size());
      if (output.overwrites) {
        const ValueId input = graph_.inputs[*output.overwrites].value;
        const std::optional<int> input_home = homes_[input];
        overwrites.emplace_back(plan_.outputs_size(),
                                input_home ? *input_home : Obtain(input, layout, kNoOp));
        layout = LayoutAt(overwrites.back().second);
      } else if (output.feeds) {
        if (const std::optional<int> fed = homes_[graph_.inputs[*output.feeds].value])
          layout = LayoutAt(*fed);
      }
      const int tensor = Exclusive(Obtain(output.value, layout, kNoOp));
      builder_.tensor(BaseOf(plan_, tensor)).set_storage(pb::Tensor::output);
      pb::Port& port = *plan_.add_outputs();
      port.set_name(output.name);
      port.set_tensor(tensor);
    }
    return overwrites;
  }

  // An output is computed straight into its input's memory if nothing needs the input by then, and
  // nothing can fail any more. It is otherwise copied there at the end.
  void Overwrite(const std::vector<std::pair<int, int>>& overwrites) {
    if (overwrites.empty()) return;
    const std::vector<Lifetime> lifetimes = LifetimesOf(plan_);
    const std::vector<bool> fallible = FallibleNodes(graph_);
    int safe = 0;
    for (int s = 0; s < plan_.steps_size(); ++s) {
      const pb::Step& step = plan_.steps(s);
      if (step.kind() == pb::Step::kernel && fallible[step.index()])
        safe = graph_.nodes[step.index()].op->patches ? s : s + 1;
      if (step.kind() == pb::Step::end) safe = s + 1;
    }
    for (const auto& [index, input] : overwrites) {
      pb::Port& port = *plan_.mutable_outputs(index);
      int target = BaseOf(plan_, port.tensor());
      const bool early = lifetimes[target].first < safe && !graph_.outputs[index].expendable;
      if (early || (lifetimes[input].last >= lifetimes[target].first &&
                    !CanTakeOver(plan_, lifetimes, target, input))) {
        builder_.tensor(target).set_storage(pb::Tensor::arena);
        target = builder_.AddCopy(port.tensor());
        port.set_tensor(target);
      }
      builder_.tensor(target).set_storage(pb::Tensor::overwrite);
      builder_.tensor(target).set_base(input);
    }
  }

  const Graph& graph_;
  const Machine& machine_;
  PlanBuilder builder_;
  pb::Plan& plan_;
  std::vector<std::optional<int>> homes_;  // The tensor from which a value is converted.
  std::vector<int> makers_;                // The operator that computes it.
  std::map<std::pair<ValueId, Layout>, int> versions_;
  std::set<std::pair<ValueId, Layout>> wanted_;
  double seconds_ = 0;
  std::vector<bool> kept_;
  std::vector<int64_t> index_limits_;
  std::vector<Loop> loops_;  // Those around the current node.
  std::set<int> carried_;    // The tensors of states and of their next values.
};

}  // namespace

std::vector<int64_t> IndexLimits(const Graph& graph) {
  std::vector<int64_t> limits(graph.values.size());
  const auto lower_to = [&](ValueId value, int64_t limit) {
    if (limit > 0 && (limits[value] == 0 || limit < limits[value])) limits[value] = limit;
  };
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    if (node.op->index_limit != nullptr) {
      lower_to(node.inputs[1], node.op->index_limit(graph.types(node.inputs), node.attributes));
    } else if (node.inputs.size() == 1 && (node.op->view != nullptr || node.op->in_place)) {
      lower_to(node.inputs[0], limits[node.outputs[0]]);
    }
  }
  return limits;
}

pb::Plan Lower(const Graph& graph, const std::vector<Placement>& placements, int ranks,
               const Machine& machine, bool overlaps) {
  return Lowering(graph, ranks, machine).Lower(placements, overlaps);
}

}  // namespace partita
