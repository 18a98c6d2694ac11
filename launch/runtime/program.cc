#include "launch/runtime/program.h"

#include <map>
#include <utility>

#include "collectives/control.h"
#include "engine/evaluate.h"
#include "launch/runtime/claims.h"
#include "launch/runtime/plan_dump.h"
#include "proto/codec.h"
#include "tensor/error.h"
#include "tensor/hash.h"

namespace partita {

Program::Program(Draft draft, PlanOptions options, std::span<const GlobalTensor> inputs)
    : draft_(std::move(draft)),
      options_(std::move(options)),
      kept_(inputs.size()),
      executors_(draft_.ranks()->count()) {
  LocalRanks& ranks = *draft_.ranks();
  if (ranks.spans_processes()) digest_ = DigestOf(GraphClaims(draft_, options_));
  Agree("plans it", inputs);
  const auto make_plan = [&] {
    pb::Plan plan = MakePlan(draft_.graph(), Options(), EvaluateNode);
    if (options_.fusion.dump) DumpPlan(draft_.name(), plan);
    return plan;
  };
  if (ranks.spans_processes()) {
    ranks.Each(
        [&](const Runtime& runtime, size_t /*slot*/) { plan_ = runtime.SharePlan(make_plan); });
  } else {
    plan_ = make_plan();
  }
  const Graph& graph = draft_.graph();
  std::map<std::string, size_t> indices;
  for (const GraphInput& input : graph.inputs)
    indices.emplace(graph.values[input.value].name, indices.size());
  for (const pb::Port& port : plan_.inputs()) {
    const Port& added =
        ports_.emplace_back(Port{indices.at(port.name()), LayoutOf(plan_.tensors(port.tensor()))});
    if (graph.inputs[added.input].kept) kept_[added.input] = added.layout;
  }
}

PlanOptions Program::Options() const {
  const LocalRanks& ranks = *draft_.ranks();
  PlanOptions options = ForCluster(options_, ranks.size(), ranks.cluster());
  options.strategies = draft_.strategies();
  return options;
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
    if (kept_.at(i) && !inputs[i].LiesAs(draft_.ranks(), *kept_[i])) misplaced.push_back(i);
  }
  return misplaced;
}

GlobalTensor Program::Place(size_t input, const GlobalTensor& tensor) const {
  return tensor.Place(draft_.ranks(), kept_.at(input).value(), draft_.DescribeInput(input));
}

std::vector<GlobalTensor> Program::Run(std::span<const GlobalTensor> inputs) {
  const SharedRanks& ranks = draft_.ranks();
  const uint64_t digest = Agree("runs a plan that it has", inputs);
  using Shards = std::vector<ShardedTensor>;
  std::vector<Shards> operands(ranks->count());
  for (const Port& port : ports_) {
    Shards lent = inputs[port.input].Lend(ranks, port.layout);
    for (size_t slot = 0; slot < lent.size(); ++slot)
      operands[slot].push_back(std::move(lent[slot]));
  }
  std::vector<Shards> results(plan_.outputs_size(), Shards(ranks->count()));
  try {
    ranks->Each([&](const Runtime& runtime, size_t slot) {
      std::unique_ptr<Executor>& executor = executors_[slot];
      if (!executor)
        executor = runtime.Load(plan_, std::make_shared<Callbacks>(draft_.callbacks()));
      Together(runtime.comm(), [&] {
        Shards outputs = executor->Run(operands[slot]);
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
    for (std::unique_ptr<Executor>& executor : executors_) executor = nullptr;
  });
}

}  // namespace partita
