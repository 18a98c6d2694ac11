#include "planner/show/explain.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "planner/lower/memory.h"
#include "planner/show/text.h"
#include "planner/strategy/matcher.h"
#include "planner/strategy/resolve.h"
#include "proto/codec.h"
#include "proto/pipeline.h"
#include "tensor/error.h"

namespace partita {
namespace {

std::string Reason(const Node& node, const Node& leader, const pb::Plan& plan, const Search* search,
                   int64_t memory_limit) {
  if (node.pin) return "a strategy pins it";
  if (&leader != &node) return "it follows " + Describe(leader);
  if (plan.follows_precedent()) return "the search chose that for a similar shape";
  if (search == nullptr) return fmt::format("that is what mode {} gives it", plan.mode());
  std::string reason = search->propagated()
                           ? "that keeps most of the layouts that spread from the pins"
                           : "that gives the least predicted time";
  if (search->limited()) reason += " within " + FormatBytes(memory_limit) + " for each rank";
  return reason;
}

std::string RunnersUp(const Node& node, size_t index, const Search& search, int ranks,
                      int64_t memory_limit) {
  constexpr size_t kShown = 6;
  std::vector<std::vector<std::string>> rows = {
      {"", "strategy", "repeat", "whole plan", "", "fullest rank"}};
  std::set<Shape> shown;
  const auto add = [&](const std::string& label, const Found& found) {
    const Sharding& sharding = found.placements[index].sharding;
    if (rows.size() > kShown || !shown.insert(PiecesOf(sharding)).second) return;
    const double change = (found.seconds / search.best().seconds) - 1;
    rows.push_back(
        {label, ToString(InPieces(InputPieces(node.rule, PiecesOf(sharding)))),
         fmt::format("x{}", ranks / CountOf(UsedAxes(sharding))), FormatSeconds(found.seconds),
         rows.size() == 1 ? "" : fmt::format("{:+.2f}%", 100 * change),
         FormatBytes(found.peak_bytes), found.peak_bytes > memory_limit ? "over the limit" : ""});
  };
  add("chosen", search.best());
  for (const Found& found : search.Alternatives(index)) add("runner-up", found);
  return "\n" + FormatTable(rows) +
         (rows.size() == 2
              ? "\nIt has no other candidate.\n"
              : "\nFor each runner-up, all other operators were chosen again to suit it.\n");
}

}  // namespace

size_t FindNode(const Graph& graph, const std::string& name) {
  std::optional<size_t> by_output;
  std::optional<size_t> part;
  std::vector<std::string> names;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    const Node& node = graph.nodes[n];
    if (node.name == name) return n;
    if (graph.values[node.outputs[0]].name == name) by_output = n;
    if (node.name.starts_with(name + "/") && (!part || !node.lead) &&
        (!part || node.rule.factors.size() > graph.nodes[*part].rule.factors.size())) {
      part = n;
    }
    names.push_back(node.name);
  }
  if (part) return *part;
  if (by_output) return *by_output;
  throw InputError("the plan has no operator \"{}\" to explain; near names: {}", name,
                   NearNames(name, names));
}

std::string Explain(const Graph& graph, const pb::Plan& plan, size_t node, const Search* search,
                    int64_t memory_limit) {
  const Node& of = graph.nodes[node];
  const Node& leader = graph.nodes[LeadersOf(graph)[node]];
  const pb::Op& op = plan.ops(static_cast<int>(node));
  std::string text =
      fmt::format("{} is cut {} because {}.\nIts rule is {}, and its kernel takes {}.\n",
                  Describe(of), StrategyText(op), Reason(of, leader, plan, search, memory_limit),
                  ToString(of.rule), FormatSeconds(op.predicted_seconds()));
  if (!of.source.empty()) text += fmt::format("It is called at {}.\n", of.source);
  std::set<std::string> operands;
  for (const ValueId value : of.inputs) operands.insert(graph.values[value].name);
  for (const ValueId value : of.outputs) operands.insert(graph.values[value].name);
  for (const pb::Transfer& transfer : plan.transfers()) {
    if (!operands.contains(transfer.tensor())) continue;
    text += fmt::format("The {} of \"{}\" moves {} and takes {}.\n",
                        pb::Transfer::Kind_Name(transfer.kind()), transfer.tensor(),
                        FormatBytes(transfer.bytes()), FormatSeconds(transfer.predicted_seconds()));
  }
  if (search != nullptr && !leader.pin)
    text += RunnersUp(of, node, *search, plan.ranks(), memory_limit);
  return text;
}

std::string WhatFillsStage(const pb::Plan& plan, int stage) {
  const int rank = *plan.stages(stage).ranks().rbegin();
  int64_t inputs = 0;
  int64_t waiting = 0;
  for (const pb::Tensor& tensor : plan.tensors()) {
    if (!LayoutOf(tensor).team.Has(rank)) continue;
    if (tensor.storage() == pb::Tensor::input) inputs += LargestShardBytes(tensor);
    if (tensor.each()) waiting += tensor.copies() * LargestShardBytes(tensor);
  }
  const int64_t parts = BytesOfParts(plan, stage, rank);
  return fmt::format(
      "weights and intermediates {}, inputs {}, waiting micro-batches {}, totals and outputs {} in "
      "stage {} of {} with {} micro-batch{}",
      FormatBytes(parts), FormatBytes(inputs), FormatBytes(waiting),
      FormatBytes(plan.stages(stage).peak_memory_bytes() - parts - inputs - waiting), stage,
      plan.stages_size(), plan.micro_batches(), plan.micro_batches() == 1 ? "" : "es");
}

std::string WhatFills(const pb::Plan& plan) {
  constexpr size_t kShown = 5;
  std::vector<int> held = AliveAtPeak(plan);
  std::map<pb::Tensor::Storage, int64_t> totals;
  for (int t = 0; t < plan.tensors_size(); ++t) {
    if (!IsResident(plan.tensors(t))) continue;
    held.push_back(t);
    totals[plan.tensors(t).storage()] += LargestShardBytes(plan.tensors(t));
  }
  const auto bytes = [&](int t) { return LargestShardBytes(plan.tensors(t)); };
  std::ranges::stable_sort(held, std::greater(), bytes);
  held.resize(std::min(held.size(), kShown));
  std::vector<std::string> largest;
  for (const int t : held) {
    largest.push_back(fmt::format("\"{}\" ({})", plan.tensors(t).name(), FormatBytes(bytes(t))));
  }
  return fmt::format(
      "weights {}, inputs {}, outputs {}, intermediates and transfer buffers {}; the largest are "
      "{}",
      FormatBytes(totals[pb::Tensor::constant]), FormatBytes(totals[pb::Tensor::input]),
      FormatBytes(totals[pb::Tensor::output]), FormatBytes(plan.arena_bytes()),
      fmt::join(largest, ", "));
}

}  // namespace partita
