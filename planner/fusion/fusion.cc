#include "planner/fusion/fusion.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "planner/fusion/grouping.h"
#include "proto/codec.h"

namespace partita {
namespace {

bool Lists(const std::vector<std::string>& names, const Node& node) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return name == node.op->name || std::ranges::count(node.part_of, name) > 0;
  });
}

bool MayFuse(const Node& node, const FusionOptions& options) {
  if (options.level == 0 || Lists(options.disabled, node)) return false;
  if (node.op->view != nullptr) return true;
  if (!options.only.empty()) return Lists(options.only, node);
  return options.level > 1 || node.op->tiling != Tiling::kProduct || Lists(options.enabled, node);
}

void WarnOfUnknownNames(const FusionOptions& options, std::vector<std::string>& warnings) {
  for (const auto* names : {&options.enabled, &options.disabled, &options.only}) {
    for (const std::string& name : *names) {
      if (FindOp(name) != nullptr) continue;
      warnings.push_back(
          fmt::format("the fusion flags name \"{}\", which `partita ops` does not list", name));
    }
  }
}

// The members of a merged group are in the order of their parts, not of the plan.
std::vector<size_t> InRunningOrder(const FusionGroup& group) {
  std::vector<size_t> members(group.tasks.size());
  for (size_t m = 0; m < members.size(); ++m) members[m] = m;
  std::ranges::sort(members, {}, [&](size_t m) { return group.tasks[m]; });
  return members;
}

void AddLoops(const FusionGroup& group, size_t member, const ShardingRule& rule, pb::Step& step) {
  for (const TileLoop& loop : group.loops) step.add_loops(loop.blocks);
  for (size_t i = 0; i < rule.inputs.size() + rule.outputs.size(); ++i) {
    const FactorMap& map =
        i < rule.inputs.size() ? rule.inputs[i] : rule.outputs[i - rule.inputs.size()];
    for (const TileLoop& loop : group.loops) {
      const size_t dim = std::ranges::find(map, loop.factors[member]) - map.begin();
      const int along = rule.Reaches(i, dim) ? kThroughReach : static_cast<int>(dim);
      step.add_loop_dims(dim == map.size() ? kNotAlongLoop : along);
    }
  }
}

void MarkInnerTensors(pb::Plan& plan) {
  std::vector<int> inside(plan.tensors_size());  // The fusion that alone touches it, or 0.
  for (const pb::Step& step : plan.steps()) {
    for (const int input : step.inputs()) {
      if (inside[BaseOf(plan, input)] != step.fusion()) inside[BaseOf(plan, input)] = 0;
    }
    for (const int output : step.outputs()) inside[output] = step.fusion();
  }
  for (int t = 0; t < plan.tensors_size(); ++t) {
    if (inside[t] != 0 && plan.tensors(t).storage() == pb::Tensor::arena)
      plan.mutable_tensors(t)->set_storage(pb::Tensor::fused);
  }
}

}  // namespace

void MarkFusion(Graph& graph, const FusionOptions& options, std::vector<std::string>& warnings) {
  WarnOfUnknownNames(options, warnings);
  std::vector<Task> tasks;
  for (const Node& node : graph.nodes)
    tasks.push_back({&node, node.inputs, node.outputs, MayFuse(node, options) ? 1 : 0});
  std::vector<size_t> results;
  for (const GraphOutput& output : graph.outputs) results.push_back(output.value);
  int count = 0;
  for (const FusionGroup& group : GroupTasks(graph, tasks, results, options.level > 1)) {
    if (group.tasks.size() == 1) continue;
    ++count;
    for (const size_t n : group.tasks) graph.nodes[n].fusion = count;
  }
  std::vector<int> made_in(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (made_in[input] != node.fusion) graph.values[input].fused = false;
    }
    for (const ValueId output : node.outputs) {
      made_in[output] = node.fusion;
      graph.values[output].fused = node.fusion != 0;
    }
  }
  for (const GraphOutput& output : graph.outputs) graph.values[output.value].fused = false;
  for (size_t n = graph.nodes.size(); n-- > 0;) {
    const Node& node = graph.nodes[n];
    if (node.op->view != nullptr && !graph.values[node.outputs[0]].fused)
      graph.values[node.inputs[0]].fused = false;
  }
}

void FuseSteps(const Graph& graph, pb::Plan& plan) {
  std::vector<Task> tasks;
  for (const pb::Step& step : plan.steps()) {
    Task& task = tasks.emplace_back();
    task.inputs.assign(step.inputs().begin(), step.inputs().end());
    task.outputs.assign(step.outputs().begin(), step.outputs().end());
    if (step.kind() != pb::Step::kernel && step.kind() != pb::Step::view) continue;
    task.node = &graph.nodes[step.index()];
    task.family = task.node->fusion;
  }
  std::vector<size_t> results;
  for (const pb::Port& port : plan.outputs()) results.push_back(port.tensor());
  Repeated<pb::Step> steps;
  steps.Swap(plan.mutable_steps());
  int count = 0;
  for (const FusionGroup& group : GroupTasks(graph, tasks, results, /*whole_rows=*/true)) {
    const int fusion = group.tasks.size() > 1 ? ++count : 0;
    for (const size_t member : InRunningOrder(group)) {
      const size_t task = group.tasks[member];
      pb::Step& step = *plan.add_steps() = std::move(steps[static_cast<int>(task)]);
      if (tasks[task].node == nullptr) continue;
      step.set_fusion(fusion);
      plan.mutable_ops(step.index())->set_fusion(fusion);
      if (step.kind() == pb::Step::kernel) AddLoops(group, member, tasks[task].node->rule, step);
    }
  }
  MarkInnerTensors(plan);
}

}  // namespace partita
