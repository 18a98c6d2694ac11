#include "launch/runtime/program.h"

#include <algorithm>
#include <map>
#include <utility>

#include "collectives/control.h"
#include "engine/evaluate.h"
#include "launch/runtime/claims.h"
#include "launch/runtime/plan_dump.h"
#include "proto/codec.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/hash.h"

namespace partita {

Program::Program(Draft draft, PlanOptions options, std::span<const GlobalTensor> inputs,
                 bool on_trial)
    : draft_(std::move(draft)),
      options_(std::move(options)),
      homes_(inputs.size()),
      executors_(draft_.ranks()->count()) {
  LocalRanks& ranks = *draft_.ranks();
  if (ranks.spans_processes()) digest_ = DigestOf(GraphClaims(draft_, options_));
  Agree("plans it", inputs);
  draft_.ReadSparingly(inputs);
  Family* family = draft_.family();
  if (family != nullptr) options_.precedents = family->precedents();
  std::shared_ptr<const Precedent> cuts;
  const auto make_plan = [&] {
    PlanOptions planning = Options();
    planning.peek = [&](const std::string& name, const Box& box, const View& into) {
      const auto named = [&](const GraphInput& input) {
        return draft_.graph().values[input.value].name == name;
      };
      const std::vector<GraphInput>& all = draft_.graph().inputs;
      if (!inputs[std::ranges::find_if(all, named) - all.begin()].Peek(box, into)) return false;
      peeked_[name][box.offset] = BytesOf(into);
      return true;
    };
    Planner planner(draft_.graph(), std::move(planning), EvaluateNode);
    if (options_.fusion.dump && !on_trial) DumpPlan(draft_.name(), planner.plan());
    cuts = planner.precedent();
    return std::move(planner).TakePlan();
  };
  if (ranks.spans_processes()) {
    ranks.Each([&](const Runtime& runtime, size_t /*slot*/) {
      plan_.SetSerialized(runtime.SharePlan(make_plan));
    });
  } else {
    plan_.Set(make_plan());
  }
  const PlanPointer plan = plan_.Open();
  if (family != nullptr && !on_trial) family->Note(*plan, cuts);
  if (family != nullptr) moves_ = family->moves();
  const Graph& graph = draft_.graph();
  for (const Value& value : graph.values) {
    if (!value.constant || value.constant->buffer || stamps_.contains(value.constant->path))
      continue;
    stamps_[value.constant->path] = InputFile(value.constant->path).stamp();
  }
  std::map<std::string, size_t> indices;
  for (const GraphInput& input : graph.inputs)
    indices.emplace(graph.values[input.value].name, indices.size());
  for (const pb::Port& port : plan->inputs()) {
    const pb::Tensor& tensor = plan->tensors(port.tensor());
    const Port& added =
        ports_.emplace_back(Port{indices.at(port.name()), LayoutOf(tensor), tensor.packing()});
    const GraphInput& input = graph.inputs[added.input];
    if (input.kept || input.layout) homes_[added.input] = added.layout;
  }
}

PlanOptions Program::Options() const {
  const LocalRanks& ranks = *draft_.ranks();
  PlanOptions options = ForCluster(options_, ranks.size(), ranks.cluster());
  options.strategies = draft_.strategies();
  options.decides = draft_.decides();
  std::ranges::copy(draft_.warnings(), std::back_inserter(options.warnings));
  options.peek = [this](const std::string& name, const Box& box, const View& into) {
    const bool known = peeked_.contains(name) && peeked_.at(name).contains(box.offset);
    if (known)
      peeked_.at(name).at(box.offset).copy(reinterpret_cast<char*>(into.data()), into.bytes());
    return known;
  };
  return options;
}

bool Program::IsOutdated() {
  const Family* family = draft_.family();
  if (family == nullptr || family->moves() == moves_) return false;
  if (family->precedents()->Outdates(*plan())) return true;
  moves_ = family->moves();
  return false;
}

void Program::ForgetGraph() {
  if (!plan()->follows_precedent() ||
      std::ranges::any_of(homes_, &std::optional<Layout>::has_value))
    return;
  draft_.KeepOnlyInputs();
  has_graph_ = false;
}

// Checks that all processes have the same graph and inputs. Returns their digest, from which the
// results' digests are derived.
uint64_t Program::Agree(const char* stage, std::span<const GlobalTensor> inputs) const {
  const Graph& graph = draft_.graph();
  if (inputs.size() != graph.inputs.size()) {
    throw InputError("{} takes {} tensors, not {}", draft_.name(), graph.inputs.size(),
                     inputs.size());
  }
  if (!draft_.ranks()->spans_processes()) return 0;
  uint64_t digest = Hash(stage, digest_);
  for (const GlobalTensor& input : inputs) digest = Mix(digest, input.digest());
  draft_.ranks()->Agree("calls " + draft_.name(), digest, [&] {
    std::vector<Claim> claims = GraphClaims(draft_, options_);
    for (Claim& claim : InputClaims(draft_, inputs)) claims.push_back(std::move(claim));
    claims.push_back(
        {"only some processes plan " + draft_.name() + " anew", stage,
         "setting an attribute of a Cell drops its plans, so set it on every process or on none"});
    return claims;
  });
  return digest;
}

std::vector<size_t> Program::Misplaced(std::span<const GlobalTensor> inputs) const {
  std::vector<size_t> misplaced;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Layout>& home = homes_.at(i);
    if (home && !inputs[i].LiesAs(draft_.ranks(), *home)) misplaced.push_back(i);
  }
  return misplaced;
}

std::vector<size_t> Program::GivenInputs() const {
  std::vector<size_t> given;
  for (size_t i = 0; i < homes_.size(); ++i) {
    if (draft_.graph().inputs[i].layout) given.push_back(i);
  }
  return given;
}

std::vector<bool> Program::PinnedInputs() const {
  const PlanPointer plan = plan_.Open();
  std::vector<bool> pinned(plan->tensors_size());
  for (int s = plan->steps_size(); s-- > 0;) {
    const pb::Step& step = plan->steps(s);
    for (const int input : step.inputs())
      pinned[input] = IsOperator(step) ? plan->ops(step.index()).pinned() : pinned[step.outputs(0)];
  }
  std::vector<bool> inputs(homes_.size());
  for (int p = 0; p < plan->inputs_size(); ++p)
    inputs[ports_[p].input] = pinned[plan->inputs(p).tensor()];
  return inputs;
}

std::vector<bool> Program::PinnedOutputs() const {
  const PlanPointer plan = plan_.Open();
  std::vector<bool> pinned(plan->tensors_size());
  for (const pb::Step& step : plan->steps()) {
    for (const int output : step.outputs())
      pinned[output] = IsOperator(step) ? plan->ops(step.index()).pinned() : pinned[step.inputs(0)];
  }
  std::vector<bool> outputs;
  for (const pb::Port& port : plan->outputs()) outputs.push_back(pinned[port.tensor()]);
  return outputs;
}

GlobalTensor Program::Place(size_t input, const GlobalTensor& tensor) const {
  return tensor.Place(draft_.ranks(), homes_.at(input).value(), draft_.DescribeInput(input));
}

void Program::LoadOn(const Runtime& runtime, size_t slot, const PlanPointer& plan) {
  if (executors_[slot]) return;
  Together(runtime.comm(), [&] {
    for (const auto& [path, stamp] : stamps_) CheckUnchanged(path, stamp);
  });
  executors_[slot] =
      runtime.Load(plan, std::make_shared<Callbacks>(draft_.callbacks()),
                   draft_.family() != nullptr ? draft_.family()->ArenaOf(slot) : nullptr);
}

void Program::Load() {
  const PlanPointer plan = plan_.Open();
  try {
    draft_.ranks()->Each([&](const Runtime& runtime, size_t slot) { LoadOn(runtime, slot, plan); });
  } catch (const Interrupted&) {
    Unload();
    throw;
  }
}

std::vector<ShardedTensor> Program::RunOn(size_t slot, std::span<const ShardedTensor> operands) {
  const std::vector<Timeline*> timelines = draft_.ranks()->TimelinesOf(slot);
  if (timelines.empty()) return executors_[slot]->Run(operands);
  std::call_once(labelled_, [&] { labels_ = LabelsOf(executors_[slot]->plan()); });
  TimedRun run = RunTimed(*executors_[slot], operands);
  for (Timeline* timeline : timelines) {
    timeline->Sum(labels_, run);
    timeline->Trace(labels_, run);
  }
  return std::move(run.outputs);
}

std::vector<GlobalTensor> Program::Run(std::span<const GlobalTensor> inputs) {
  const SharedRanks& ranks = draft_.ranks();
  const uint64_t digest = Agree("runs a plan that it has", inputs);
  using Shards = std::vector<ShardedTensor>;
  std::vector<Shards> operands(ranks->count());
  for (const Port& port : ports_) {
    const GlobalTensor& input = inputs[port.input];
    // Reading can fail, which placing tells all ranks.
    Shards lent = input.unread()
                      ? input.Place(ranks, port.layout, draft_.DescribeInput(port.input)).shards()
                      : input.Lend(ranks, port.layout, port.packing);
    for (size_t slot = 0; slot < lent.size(); ++slot)
      operands[slot].push_back(std::move(lent[slot]));
  }
  const PlanPointer plan = plan_.Open();
  std::vector<Shards> results(plan->outputs_size(), Shards(ranks->count()));
  try {
    ranks->Each([&](const Runtime& runtime, size_t slot) {
      LoadOn(runtime, slot, plan);
      Together(runtime.comm(), [&] {
        Shards outputs = RunOn(slot, operands[slot]);
        for (size_t i = 0; i < outputs.size(); ++i) results[i][slot] = std::move(outputs[i]);
      });
    });
  } catch (const Interrupted&) {
    Unload();  // Loading is collective, and only some ranks may have got through it.
    throw;
  }
  std::vector<GlobalTensor> outputs;
  for (Shards& shards : results)
    outputs.emplace_back(ranks, std::move(shards), Mix(digest, outputs.size()));
  return outputs;
}

void Program::Unload() {
  draft_.ranks()->Alone([&] {
    for (std::unique_ptr<Runner>& executor : executors_) executor = nullptr;
  });
  if (!has_graph_) plan_.Close();
}

}  // namespace partita
