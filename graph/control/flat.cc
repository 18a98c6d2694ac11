#include "graph/control/flat.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "graph/define/body.h"

namespace partita {
namespace {

constexpr int64_t kUncounted = -1;
constexpr double kAssumedTurns = 100;  // Of a loop that runs until its test fails.

class Flattener {
 public:
  Flattener(Graph& graph, const Node& node, const Terms& given)
      : graph_(graph), attributes_(node.attributes), inputs_(Part(given, 0, node.inputs.size())) {
    if (node.key) key_ = given[inputs_.size()];
    if (node.turn) turn_ = given.back();
  }

  Terms While() {
    const size_t count = IntAttribute(attributes_, "states");
    const Terms states = Start(Joined({Part(inputs_, 0, count), {Number(0)}}), kUncounted);
    const Terms operands = Joined({Part(states, 0, count), Part(inputs_, count)});
    CountTurn(states.back());
    Mark("LoopTest", "test", Add("cond", operands));
    return Part(End(states, Joined({Add("body", operands), {states.back() + 1.0}})), 0, count);
  }

  // The states are the body's own, the stacks that it fills, and the index of the turn.
  Terms Scan(const Types& outputs) {
    const size_t count = IntAttribute(attributes_, "states");
    const size_t sliced = IntAttribute(attributes_, "sliced");
    const int64_t turns = IntAttribute(attributes_, "turns");
    const bool reverse = IntAttribute(attributes_, "reverse", 0) != 0;
    Terms firsts = Part(inputs_, 0, count);
    for (const TensorType& stack : std::span(outputs).subspan(count))
      firsts.push_back(Zeros(stack));
    firsts.push_back(Number(reverse ? turns - 1 : 0));
    const Terms states = Start(firsts, turns);
    const Term& index = states.back();
    CountTurn(index);
    const auto put = [&](const Term& stack, const Term& slice) {
      return Apply("PutAt", {stack, index.Reshape({1}), slice});
    };
    // The history is written first, so that the body may work in the states' memory.
    const size_t results = BodyAttribute(attributes_, "body").outputs.size();
    Terms history;
    for (size_t i = results; i < outputs.size(); ++i)
      history.push_back(put(states[i], states[i - results]));
    Terms operands = Joined({Part(states, 0, count), Part(inputs_, count)});
    for (Term& slice : std::span(operands).subspan(count, sliced))
      slice = Apply("TakeAt", {slice, index});
    Terms next = Add("body", operands);
    for (size_t i = count; i < results; ++i) next[i] = put(states[i], next[i]);
    return Part(End(states, Joined({next, history, {index + (reverse ? -1.0 : 1.0)}})), 0,
                outputs.size());
  }

  Terms If(const Types& outputs) {
    Terms results;
    for (const TensorType& type : outputs) results.push_back(Zeros(type));
    for (const auto& [branch, taken] :
         {std::pair("then", inputs_[0]), std::pair("else", inputs_[0].Map("Not"))}) {
      const Terms states = Start(results, 1);
      Mark("LoopTest", "test", {taken});
      results = End(states, Add(branch, Part(inputs_, 1)));
    }
    return results;
  }

 private:
  Term Number(int64_t value) { return Constant(graph_, DType::kInt64, {}, value); }
  Term Zeros(const TensorType& type) {
    return Constant(graph_, type.dtype, {}, 0).Expand(type.shape);
  }

  Term Mark(std::string_view op, const std::string& name, const Terms& inputs,
            const Attributes& attributes = {}) {
    Term output = ApplyAll(graph_, op, inputs, attributes).front();
    graph_.nodes.back().name = name;
    return output;
  }

  Terms Start(Terms states, int64_t turns) {
    for (size_t i = 0; i < states.size(); ++i)
      states[i] = Mark("LoopState", fmt::format("state{}", i), {states[i]});
    Mark("LoopStart", "start", {}, {{"turns", turns}});
    return states;
  }

  Terms End(const Terms& states, const Terms& next) {
    const auto carry = [&](std::string_view op, std::string_view name, const Terms& values) {
      Terms carried;
      for (size_t i = 0; i < states.size(); ++i) {
        carried.push_back(Mark(op, fmt::format("{}{}", name, i), {values[i]}));
        graph_.nodes.back().lead = Lead{states[i].value(), graph_.nodes.back().rule.outputs[0]};
      }
      return carried;
    };
    carry("LoopNext", "next", next);
    Mark("LoopEnd", "end", {});
    return carry("LoopResult", "result", states);
  }

  // A step of a linear congruential generator, so that no two turns of nested loops get one number.
  void CountTurn(const Term& index) {
    constexpr int64_t kMultiplier = 6364136223846793005;
    turn_ = turn_ ? (*turn_ * Number(kMultiplier)) + index + 1.0 : index;
  }

  // Adds one of the bodies, whose random numbers then depend on the turn.
  Terms Add(std::string_view name, const Terms& operands) {
    const Graph& body = BodyAttribute(attributes_, name);
    // No node may come between the body's own, which a request for gradients counts.
    std::map<std::optional<ValueId>, ValueId> mixed;
    if (turn_) mixed[std::nullopt] = turn_->value();
    for (const Term& key : Joined({operands, key_ ? Terms{*key_} : Terms()})) {
      if (turn_ && key.dtype() == DType::kInt64 && key.dims() == 0)
        mixed[key.value()] = (key + *turn_).value();
    }
    const size_t first = graph_.nodes.size();
    Terms outputs = Inline(graph_, body, operands);
    for (Node& node : std::span(graph_.nodes).subspan(first)) {
      if (!Draws(graph_, node, /*only_unseeded=*/false)) continue;
      if (key_ && Draws(graph_, node, /*only_unseeded=*/true)) node.key = key_->value();
      if (!turn_) continue;
      if (node.op->control == Control::kNested) {
        node.turn = turn_->value();
      } else {
        node.key = mixed.at(node.key);
      }
    }
    return outputs;
  }

  Graph& graph_;
  const Attributes& attributes_;
  Terms inputs_;
  std::optional<Term> key_;
  std::optional<Term> turn_;
};

bool CannotFail(const Node& node) {
  return node.op->control == Control::kNone && !node.op->foreign && node.op->index_limit == nullptr;
}

}  // namespace

Body Flattened(const Graph& graph, const Node& node) {
  Types inputs = graph.types(node.inputs);
  for (const std::optional<ValueId>& id : {node.key, node.turn}) {
    if (id) inputs.push_back(graph.type(*id));
  }
  return WriteBody(inputs, [&](Graph& flat, const Terms& given) {
    Flattener flattener(flat, node, given);
    if (node.op->name == "While") return flattener.While();
    const Types outputs = graph.types(node.outputs);
    return node.op->name == "Scan" ? flattener.Scan(outputs) : flattener.If(outputs);
  });
}

void HoistInvariants(std::vector<Node>& nodes) {
  const auto start =
      std::ranges::find(nodes, Control::kStart, [](const Node& node) { return node.op->control; });
  const int64_t turns = IntAttribute(start->attributes, "turns");
  if (turns == 0 || turns == 1) return;
  std::set<ValueId> varying;
  std::vector<Node> before;
  std::vector<Node> rest;
  int depth = 0;
  for (Node& node : nodes) {
    depth += node.op->control == Control::kStart ? 1 : 0;
    const bool invariant =
        depth <= 1 && CannotFail(node) &&
        std::ranges::none_of(node.inputs, [&](ValueId id) { return varying.contains(id); });
    depth -= node.op->control == Control::kEnd ? 1 : 0;
    if (!invariant) varying.insert(node.outputs.begin(), node.outputs.end());
    (invariant ? before : rest).push_back(std::move(node));
  }
  nodes = std::move(before);
  std::ranges::move(rest, std::back_inserter(nodes));
}

void MarkTurns(Graph& graph) {
  std::vector<double> turns = {1};
  for (const Node& node : graph.nodes) {
    const Control control = node.op->control;
    if (control == Control::kStart) {
      const int64_t count = IntAttribute(node.attributes, "turns");
      turns.push_back(turns.back() * (count == kUncounted
                                          ? kAssumedTurns
                                          : std::max<double>(static_cast<double>(count), 1)));
    }
    for (const ValueId output : node.outputs) graph.values[output].turns = turns.back();
    if (control == Control::kNext) graph.values[node.lead.value().leader].turns = turns.back();
    if (control == Control::kEnd) turns.pop_back();
  }
}

double TurnsOf(const Graph& graph, const Node& node) {
  return node.op->control == Control::kState ? graph.values[node.inputs[0]].turns
                                             : node.repeats * graph.values[node.outputs[0]].turns;
}

}  // namespace partita
