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
  if (options.level == 0 || node.op->control != Control::kNone || Lists(options.disabled, node))
    return false;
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

// A group lists its members in the order in which they joined it. This gives the plan's order.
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

// For each of `count` values, whether it stays inside one fusion: that fusion computes it, and
// nothing else reads it, whether directly or through a view. `fusions` has each task's, or 0.
std::vector<bool> InnerValues(const std::vector<Task>& tasks, const std::vector<int>& fusions,
                              const std::vector<size_t>& results, size_t count) {
  std::vector<int> inside(count);  // The fusion that alone touches the value, or 0.
  for (size_t t = 0; t < tasks.size(); ++t) {
    for (const size_t input : tasks[t].inputs) {
      if (inside[input] != fusions[t]) inside[input] = 0;
    }
    for (const size_t output : tasks[t].outputs) inside[output] = fusions[t];
  }
  for (const size_t result : results) inside[result] = 0;
  for (size_t t = tasks.size(); t-- > 0;) {
    const bool is_view = tasks[t].node != nullptr && tasks[t].node->op->view != nullptr;
    if (is_view && inside[tasks[t].outputs[0]] == 0) inside[tasks[t].inputs[0]] = 0;
  }
  return {inside.begin(), inside.end()};
}

}  // namespace

void MarkFusion(Graph& graph, const FusionOptions& options, std::vector<std::string>& warnings) {
  WarnOfUnknownNames(options, warnings);
  std::vector<Task> tasks;
  for (const Node& node : graph.nodes)
    tasks.push_back({&node, node.inputs, node.outputs, MayFuse(node, options) ? 1 : 0,
                     node.op->control != Control::kNone});
  std::vector<size_t> results;
  for (const GraphOutput& output : graph.outputs) results.push_back(output.value);
  std::vector<int> fusions(tasks.size());
  int count = 0;
  for (const FusionGroup& group : GroupTasks(graph, tasks, results, options.level > 1)) {
    if (group.tasks.size() == 1) continue;
    ++count;
    for (const size_t n : group.tasks) fusions[n] = graph.nodes[n].fusion = count;
  }
  const std::vector<bool> inner = InnerValues(tasks, fusions, results, graph.values.size());
  for (size_t v = 0; v < inner.size(); ++v) graph.values[v].fused = inner[v];
}

void FuseSteps(const Graph& graph, pb::Plan& plan) {
  std::vector<Task> tasks;
  for (const pb::Step& step : plan.steps()) {
    Task& task = tasks.emplace_back();
    task.inputs.assign(step.inputs().begin(), step.inputs().end());
    task.outputs.assign(step.outputs().begin(), step.outputs().end());
    task.barrier = IsMarker(step);
    if (step.kind() != pb::Step::kernel && step.kind() != pb::Step::view) continue;
    task.node = &graph.nodes[step.index()];
    task.family = task.node->fusion;
  }
  std::vector<size_t> results;
  for (const pb::Port& port : plan.outputs()) results.push_back(port.tensor());
  Repeated<pb::Step> steps;
  steps.Swap(plan.mutable_steps());
  std::vector<int> fusions(tasks.size());
  int count = 0;
  for (const FusionGroup& group : GroupTasks(graph, tasks, results, /*whole_rows=*/true)) {
    const int fusion = group.tasks.size() > 1 ? ++count : 0;
    for (const size_t member : InRunningOrder(group)) {
      const size_t task = group.tasks[member];
      pb::Step& step = *plan.add_steps() = std::move(steps[static_cast<int>(task)]);
      if (tasks[task].node == nullptr) continue;
      fusions[task] = fusion;
      step.set_fusion(fusion);
      plan.mutable_ops(step.index())->set_fusion(fusion);
      if (step.kind() == pb::Step::kernel) AddLoops(group, member, tasks[task].node->rule, step);
    }
  }
  const std::vector<bool> inner = InnerValues(tasks, fusions, results, plan.tensors_size());
  for (int t = 0; t < plan.tensors_size(); ++t) {
    if (inner[t] && plan.tensors(t).storage() == pb::Tensor::arena)
      plan.mutable_tensors(t)->set_storage(pb::Tensor::fused);
  }
}

}  // namespace partita
