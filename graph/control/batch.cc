#include "graph/control/batch.h"

#include <algorithm>
#include <map>
#include <span>

#include "graph/control/batch_node.h"
#include "graph/control/gradients.h"
#include "graph/define/body.h"
#include "graph/define/composition.h"
#include "graph/passes/gradient.h"
#include "graph/passes/simplify.h"

namespace partita {
namespace {

using Flags = std::vector<bool>;  // Which operands are batched.

Taped AppendInParts(Graph& graph, const Node& node) {
  Taped taped = {node};
  if (!IsComposition(graph, node)) {
    graph.nodes.push_back(node);
    return taped;
  }
  for (const Node& part : Splice(graph, node, Expand(graph, node), node.name))
    taped.parts.push_back(AppendInParts(graph, part));
  return taped;
}

// The body with its gradients spelled out, so that they are batched like any other nodes.
Graph Answered(Graph body) {
  if (std::ranges::any_of(body.nodes, IsGradientRequest)) {
    std::vector<Taped> tape;
    std::vector<size_t> starts;  // Of each of the body's nodes on the tape.
    for (const Node& node : std::exchange(body.nodes, {})) {
      starts.push_back(tape.size());
      std::vector<Node> nodes = {node};
      if (IsGradientRequest(node))
        nodes = Differentiate(body, node, std::span(tape).subspan(starts.rbegin()[SpanOf(node)]),
                              false);
      for (const Node& added : nodes) tape.push_back(AppendInParts(body, added));
    }
  }
  for (Node& node : body.nodes) {
    node.lead.reset();
    std::erase_if(node.part_of, [](std::string_view op) { return FindOp(op) == nullptr; });
  }
  RemoveUnused(body);
  return body;
}

Samples SamplesOf(const Terms& terms, const Flags& flags) {
  Samples samples;
  for (size_t i = 0; i < terms.size(); ++i) samples.push_back({terms[i], flags[i]});
  return samples;
}

Flags FlagsOf(const Samples& samples) {
  Flags flags;
  for (const Sample& sample : samples) flags.push_back(sample.batched);
  return flags;
}

Term FirstTwoSwapped(const Term& term) {
  Shape order = term.AxesFrom(0);
  std::swap(order[0], order[1]);
  return term.Transpose(order);
}

// Whether some values would make the body fail or never end, as an index out of range does.
bool MayFail(const Graph& body) {
  return std::ranges::any_of(body.nodes, [&](const Node& node) {
    if (IsGradientRequest(node)) return false;
    return node.op->index_limit != nullptr || node.op->foreign ||
           node.op->control == Control::kNested || node.attributes.contains("checks") ||
           (IsComposition(body, node) && MayFail(Expand(body, node)));
  });
}

Term AnyOf(const Term& flags) {
  return Less(0.0, flags.Cast(DType::kInt64).Reduce("ReduceSum", {0}, /*keep=*/false));
}

// The samples that are not `active` get the values of one that is. So they compute nothing that
// could fail, or give NaN to a gradient.
Terms WithStandIn(const Term& active, Terms terms, const Flags& batched) {
  if (active.Size(0) == 0) return terms;
  const Term place = Where(active, active.Positions(0), 0.0).Reduce("ReduceMax", {0});
  for (size_t i = 0; i < terms.size(); ++i) {
    if (!batched[i]) continue;
    const Term stand_in = Apply("Gather", {terms[i].Map("StopGradient"), place});
    terms[i] = Where(active.Before(terms[i].dims() - 1), terms[i], stand_in);
  }
  return terms;
}

class Batcher {
 public:
  Batcher(Graph& graph, const Batch& batch) : graph_(graph), batch_(batch) {}

  Samples Add(const Graph& given, const Samples& inputs) {
    const Graph body = Answered(given);
    std::map<ValueId, Sample> known;
    for (size_t i = 0; i < inputs.size(); ++i) known.emplace(body.inputs[i].value, inputs[i]);
    const auto sample_of = [&](ValueId id) {
      if (!known.contains(id)) {  // A constant, or a value of a bprop.
        graph_.values.push_back(body.values[id]);
        known.emplace(id, Sample{Term(graph_, graph_.values.size() - 1)});
      }
      return known.at(id);
    };
    for (const Node& node : body.nodes) {
      const Graph alone = Alone(body, node);
      Samples operands;
      for (const ValueId id : DistinctNeeds(node)) operands.push_back(sample_of(id));
      const Samples results = AddNode(alone, operands);
      for (size_t i = 0; i < results.size(); ++i) known.emplace(node.outputs[i], results[i]);
    }
    Samples outputs;
    for (const GraphOutput& output : body.outputs) outputs.push_back(sample_of(output.value));
    return outputs;
  }

 private:
  // The node's inputs, and then the other values that it needs.
  static std::vector<ValueId> DistinctNeeds(const Node& node) {
    std::vector<ValueId> needs = node.inputs;
    for (const ValueId id : ValuesNeededBy(node)) {
      if (std::ranges::count(needs, id) == 0) needs.push_back(id);
    }
    return needs;
  }

  // A graph of just this node, with an input for each of its DistinctNeeds.
  static Graph Alone(const Graph& body, const Node& node) {
    Graph alone;
    std::map<ValueId, ValueId> inner;
    for (const ValueId id : DistinctNeeds(node))
      inner.emplace(id, alone.AddInput("", body.type(id)));
    Node& copy = alone.nodes.emplace_back(node);
    RenameValues(copy, [&](ValueId id) {
      if (!inner.contains(id))
        inner[id] = alone.AddPlaceholder(body.values[id].name, body.type(id));
      return inner[id];
    });
    for (size_t i = 0; i < copy.inputs.size(); ++i) copy.inputs[i] = alone.inputs[i].value;
    for (const ValueId output : copy.outputs) alone.AddOutput("", output);
    return alone;
  }

  Samples AddNode(const Graph& alone, const Samples& operands) {
    const Node& node = alone.nodes[0];
    CheckCanRun(node);
    const bool draws = batch_.own_draws && Draws(alone, node, /*only_unseeded=*/false);
    if (!draws && std::ranges::none_of(operands, &Sample::batched))
      return SamplesOf(Inline(graph_, alone, Carried(operands, {})), Flags(node.outputs.size()));
    const Samples inputs(operands.begin(), operands.begin() + std::ssize(node.inputs));
    const size_t first = graph_.nodes.size();
    std::optional<Samples> results;
    const bool composed = IsComposition(alone, node);
    if (node.op->control == Control::kNested) {
      results = node.op->name == "Scan" ? Scan(node, inputs)
                : node.op->name == "If" ? If(node, inputs)
                                        : While(node, inputs);
    } else if (!node.op->foreign && !node.bprop && (!composed || node.op->gradient != nullptr)) {
      if (const std::optional<Terms> terms = BatchedByRule(graph_, alone, inputs, batch_.size))
        results = SamplesOf(*terms, Flags(terms->size(), true));
    }
    if (!results && (!composed || node.bprop)) results = OneByOne(alone, operands);
    if (!results) {
      Graph parts = alone;
      parts.nodes = Splice(parts, node, Expand(alone, node), node.name);
      return Add(parts, operands);
    }
    for (Node& added : std::span(graph_.nodes).subspan(first)) {
      added.name = added.op == node.op ? node.name : node.name + "/" + added.name;
      added.source = node.source;
      if (node.key && added.op == node.op) added.key = operands[*node.key].term.value();
    }
    return *results;
  }

  // What no rule batches, such as the user's own code, is a loop over the samples.
  Samples OneByOne(const Graph& alone, const Samples& operands) {
    ScanOperands loop = {.turns = batch_.size};
    for (const Sample& operand : operands)
      (operand.batched ? loop.sliced : loop.captured).push_back(operand.term);
    const Terms results = ApplyScan(graph_, loop, [&](Graph& body, const Terms& given) {
      Terms inputs;
      size_t sliced = 0;
      size_t captured = loop.sliced.size();
      for (const Sample& operand : operands)
        inputs.push_back(given[operand.batched ? sliced++ : captured++]);
      return Inline(body, alone, inputs);
    });
    return SamplesOf(results, Flags(results.size(), true));
  }

  // The terms, of which those that `flags` marks are batched in any case.
  Terms Carried(const Samples& samples, const Flags& flags) const {
    Terms terms;
    for (const Sample& sample : samples) {
      const bool marked = terms.size() < flags.size() && flags[terms.size()];
      terms.push_back(marked ? sample.ForAll(batch_.size) : sample.term);
    }
    return terms;
  }

  // A node's body for a batch. It adds to `outputs` those that turn out to be batched.
  Body Batched(const Graph& body, const Flags& inputs, Flags& outputs) const {
    Types types = TypesTakenBy(body);
    for (size_t i = 0; i < types.size(); ++i) {
      if (inputs[i]) types[i].shape.insert(types[i].shape.begin(), batch_.size);
    }
    outputs.resize(body.outputs.size());
    return WriteBody(types, [&](Graph& graph, const Terms& terms) {
      const Samples results = Batcher(graph, batch_).Add(body, SamplesOf(terms, inputs));
      for (size_t i = 0; i < results.size(); ++i) outputs[i] = outputs[i] || results[i].batched;
      return Carried(results, outputs);
    });
  }

  // The same for a loop. A state that a turn leaves batched must be so from the start.
  Body BatchedTurn(const Node& node, Flags& inputs, Flags& outputs) const {
    const auto states = IntAttribute(node.attributes, "states");
    while (true) {
      outputs.assign(inputs.begin(), inputs.begin() + states);
      Body body = Batched(BodyAttribute(node.attributes, "body"), inputs, outputs);
      if (std::equal(inputs.begin(), inputs.begin() + states, outputs.begin())) return body;
      std::copy_n(outputs.begin(), states, inputs.begin());
    }
  }

  Samples Scan(const Node& node, const Samples& inputs) {
    const auto states = IntAttribute(node.attributes, "states");
    Flags in = FlagsOf(inputs);
    Flags out;
    Attributes attributes = node.attributes;
    attributes["body"] = BatchedTurn(node, in, out);
    Terms operands = Carried(inputs, in);
    for (int64_t i = states; i < states + IntAttribute(attributes, "sliced"); ++i) {
      if (in[i]) operands[i] = FirstTwoSwapped(operands[i]);
    }
    out.insert(out.end(), in.begin(), in.begin() + states);
    Samples results = SamplesOf(ApplyAll(graph_, "Scan", operands, attributes), out);
    for (Sample& stack : std::span(results).subspan(states)) {
      if (stack.batched) stack.term = FirstTwoSwapped(stack.term);
    }
    return results;
  }

  // If the samples need different numbers of turns, those that are done keep their states.
  Samples While(const Node& node, const Samples& inputs) {
    const auto states = IntAttribute(node.attributes, "states");
    const Graph& cond = BodyAttribute(node.attributes, "cond");
    Flags in = FlagsOf(inputs);
    Flags out;
    Flags differs;
    Body turn = BatchedTurn(node, in, out);
    Body test = Batched(cond, in, differs);
    if (differs[0]) {
      std::fill_n(in.begin(), states, true);
      const Body each_turn = BatchedTurn(node, in, out);
      const Body each_test = Batched(cond, in, differs);
      test = WriteBody(TypesTakenBy(*each_test), [&](Graph& body, const Terms& terms) {
        return Terms{AnyOf(Inline(body, *each_test, terms)[0])};
      });
      turn = WriteBody(TypesTakenBy(*each_turn), [&](Graph& body, const Terms& terms) {
        const Term going = Inline(body, *each_test, terms)[0];
        Terms next =
            Inline(body, *each_turn, MayFail(*each_turn) ? WithStandIn(going, terms, in) : terms);
        for (int64_t i = 0; i < states; ++i)
          next[i] = Where(going.Before(next[i].dims() - 1), next[i], terms[i]);
        return next;
      });
    }
    const Attributes attributes = {{"cond", test}, {"body", turn}, {"states", states}};
    return SamplesOf(ApplyAll(graph_, "While", Carried(inputs, in), attributes), out);
  }

  // A branch for all samples, of which only the `active` ones count. Without any, it gives zeros.
  Terms Branch(const Graph& branch, const Term& active, const Samples& captured) {
    const Flags in = FlagsOf(captured);
    Flags out(branch.outputs.size(), true);
    const Body taken = Batched(branch, in, out);
    const Body skipped = WriteBody(TypesTakenBy(*taken), [&](Graph& body, const Terms& /*terms*/) {
      Terms zeros;
      for (const TensorType& type : TypesGivenBy(*taken))
        zeros.push_back(Constant(body, type.dtype, {}, 0).Expand(type.shape));
      return zeros;
    });
    return ApplyAll(graph_, "If",
                    Joined({{AnyOf(active)}, WithStandIn(active, Carried(captured, {}), in)}),
                    {{"then", taken}, {"else", skipped}});
  }

  // If the samples take different branches, all compute both.
  Samples If(const Node& node, const Samples& inputs) {
    const Graph& yes = BodyAttribute(node.attributes, "then");
    const Graph& no = BodyAttribute(node.attributes, "else");
    const Samples captured(inputs.begin() + 1, inputs.end());
    if (inputs[0].batched) {
      const Term& truth = inputs[0].term;
      Terms results = Branch(yes, truth, captured);
      const Terms others = Branch(no, truth.Map("Not"), captured);
      for (size_t i = 0; i < results.size(); ++i)
        results[i] = Where(truth.Before(results[i].dims() - 1), results[i], others[i]);
      return SamplesOf(results, Flags(results.size(), true));
    }
    Flags out;
    Batched(no, FlagsOf(captured), out);
    Attributes attributes = {{"then", Batched(yes, FlagsOf(captured), out)}};
    attributes["else"] = Batched(no, FlagsOf(captured), out);
    return SamplesOf(ApplyAll(graph_, "If", Carried(inputs, {}), attributes), out);
  }

  Graph& graph_;
  Batch batch_;
};

}  // namespace

Term Sample::ForAll(int64_t size) const {
  if (batched) return term;
  Shape shape = term.shape();
  shape.insert(shape.begin(), size);
  return term.Expand(shape);
}

Samples AddBatched(Graph& graph, const Graph& body, const Samples& inputs, const Batch& batch) {
  return Batcher(graph, batch).Add(body, inputs);
}

}  // namespace partita
