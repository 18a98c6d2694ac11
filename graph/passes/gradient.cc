#include "graph/passes/gradient.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "graph/define/composition.h"
#include "graph/define/signatures.h"
#include "graph/passes/recompute.h"
#include "tensor/error.h"

namespace partita {
namespace {

Signature InferRequest(const Types& inputs, Attributes& attributes) {
  const int64_t losses = IntAttribute(attributes, "losses");
  const int64_t seeds = IntAttribute(attributes, "seeds");
  for (int64_t i = 0; i < seeds; ++i) {
    if (inputs[i] == inputs[losses + i]) continue;
    throw InputError("result {} is {}, but its vector is {}", i, ToString(inputs[i]),
                     ToString(inputs[losses + i]));
  }
  return {{inputs.begin() + losses + seeds, inputs.end()}};
}

const OpDef& RequestOp() {
  static const OpDef kRequest = {.name = "Gradient",
                                 .max_inputs = kAnyNumber,
                                 .attributes = {"losses", "seeds", "span"},
                                 .infer = InferRequest,
                                 .foreign = true,
                                 .takes_half = true};
  return kRequest;
}

// The gradient's nodes are cut as this node is. For a composition, they follow the part that has
// most of its factors.
Lead LeadTo(const Graph& graph, const Taped& taped) {
  const Node& node = taped.node;
  if (node.lead) return *node.lead;
  Lead lead = {node.outputs[0], FactorMap(node.rule.factors.size())};
  if (taped.parts.empty()) {
    for (size_t f = 0; f < lead.factors.size(); ++f) lead.factors[f] = f;
    return lead;
  }
  const std::vector<FactorMap> parts = FactorsOfParts(node.rule, Expand(graph, node));
  const auto worth = [&](size_t p) {
    return std::tuple(std::ranges::count_if(parts[p], &std::optional<size_t>::has_value),
                      taped.parts[p].node.op->view == nullptr, p);
  };
  const size_t main = std::ranges::max(std::views::iota(size_t{0}, parts.size()), {}, worth);
  const Lead inner = LeadTo(graph, taped.parts[main]);
  lead.leader = inner.leader;
  for (size_t f = 0; f < parts[main].size(); ++f) {
    if (const std::optional<size_t> outer = parts[main][f]) lead.factors[*outer] = inner.factors[f];
  }
  return lead;
}

// A composition that is being written: its body, and the node that it would be in the graph.
class Writer {
 public:
  Writer(Graph& graph, const Node& origin, const std::string& suffix)
      : graph_(graph),
        node_{.name = origin.name + suffix,
              .op = &RequestOp(),
              .rule = {origin.rule.factors},
              .key = origin.key,
              .turn = origin.turn,
              .source = origin.source} {}

  Graph& body() { return body_; }

  Term Input(ValueId value, FactorMap map = {}) {
    map.resize(graph_.type(value).shape.size());
    node_.inputs.push_back(value);
    node_.rule.inputs.push_back(std::move(map));
    return {body_, body_.AddInput("", graph_.type(value))};
  }

  void Output(const Term& term, ValueId value, FactorMap map = {}) {
    outputs_.push_back(term);
    node_.outputs.push_back(value);
    node_.rule.outputs.push_back(std::move(map));
  }

  void AddTo(std::vector<Node>& nodes, std::optional<Lead> lead = {}) {
    Finish(body_, outputs_);
    node_.lead = std::move(lead);
    std::ranges::move(Splice(graph_, node_, body_, node_.name), std::back_inserter(nodes));
  }

 private:
  Graph& graph_;
  Node node_;
  Graph body_;
  Terms outputs_;
};

class Differentiator {
 public:
  Differentiator(Graph& graph, const Node& request) : graph_(graph), request_(request) {}

  std::vector<Node> Run(std::span<const Taped> tape, const std::vector<int>& stretches) && {
    const auto sources = std::span(request_.inputs).last(request_.outputs.size());
    for (const ValueId source : sources) MarkVarying(source);
    for (const Taped& taped : tape) Spread(taped);
    Seed();
    for (size_t end = tape.size(), first = end; end > 0; end = first) {
      while (first > 0 && stretches[first - 1] == stretches[end - 1]) --first;
      const std::span<const Taped> stretch = tape.subspan(first, end - first);
      if (stretches[first] != 0) {
        for (const Taped& taped : stretch) Repeat(taped);
      }
      for (size_t i = stretch.size(); i-- > 0;) Reverse(stretch[i]);
    }
    Writer results(graph_, request_, "");
    for (size_t i = 0; i < sources.size(); ++i) {
      const auto sum = sums_.find(sources[i]);
      results.Output(
          sum == sums_.end() ? results.Input(sources[i]).Zeros() : results.Input(sum->second),
          request_.outputs[i]);
    }
    results.AddTo(nodes_);
    return std::move(nodes_);
  }

 private:
  void MarkVarying(ValueId value) {
    const TensorType& type = graph_.type(value);
    if (IsInexact(type.dtype) && NumElements(type.shape) > 0) varying_.insert(value);
  }

  bool Varies(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](ValueId id) { return varying_.contains(id); });
  }

  void Spread(const Taped& taped) {
    for (const Taped& part : taped.parts) Spread(part);
    if (taped.parts.empty()) NoteIfRemade(taped);
    if (!taped.parts.empty() || !Varies(taped.node) || taped.node.op->gradient == Flat) return;
    for (const ValueId output : taped.node.outputs) MarkVarying(output);
  }

  ValueId NewValue(ValueId like, const std::string& suffix) {
    graph_.values.push_back({graph_.values[like].name + suffix, graph_.type(like)});
    return graph_.values.size() - 1;
  }

  void Seed() {
    const auto losses =
        std::span(request_.inputs).first(IntAttribute(request_.attributes, "losses"));
    const bool given = IntAttribute(request_.attributes, "seeds") > 0;
    Writer writer(graph_, request_, "/seed");
    for (const ValueId loss : losses) {
      if (!varying_.contains(loss) || sums_.contains(loss)) continue;
      const Term y = writer.Input(loss);
      std::optional<Term> total;
      for (size_t i = 0; given && i < losses.size(); ++i) {
        if (losses[i] != loss) continue;
        const Term seed = writer.Input(request_.inputs[losses.size() + i]);
        total = total ? *total + seed : seed;
      }
      const auto times = static_cast<double>(std::ranges::count(losses, loss));
      writer.Output(total ? *total : y.Like(times).Expand(y.shape()),
                    sums_[loss] = NewValue(loss, "/grad"));
    }
    writer.AddTo(nodes_);
  }

  // A weight that is kept in 16 bits or fewer, or is rounded to them, has no copy that waits for
  // the backward pass. What converts it runs again there.
  void NoteIfRemade(const Taped& taped) {
    const Node& node = taped.node;
    const auto is_narrow = [&](ValueId id) { return SizeOf(graph_.type(id).dtype) <= 2; };
    const auto is_loaded = [&](ValueId id) { return graph_.values[id].loaded(); };
    const auto is_weight = [&](ValueId id) { return is_loaded(id) || remade_.contains(id); };
    if (node.inputs.empty() || node.op->tiling == Tiling::kProduct || node.op->foreign ||
        node.op->control != Control::kNone || !std::ranges::all_of(node.inputs, is_weight))
      return;
    const ValueId from = node.inputs[0];
    const ValueId to = node.outputs[0];
    if (remade_.contains(from) || is_narrow(from) || (node.op->name == "Cast" && is_narrow(to)))
      remade_[to] = &taped;
  }

  // What the backward pass reads for a value of the forward pass.
  ValueId Saved(ValueId value) {
    if (remade_.contains(value) && !repeated_.contains(value)) Repeat(*remade_[value]);
    const auto repeated = repeated_.find(value);
    return repeated == repeated_.end() ? value : repeated->second;
  }

  // Nodes that no gradient reads are dropped with all other unused ones.
  void Repeat(const Taped& taped) {
    for (const Taped& part : taped.parts) Repeat(part);
    if (!taped.parts.empty()) return;
    Node again = taped.node;
    again.name += "/again";
    again.lead = LeadTo(graph_, taped);
    again.pin.reset();
    again.bprop = nullptr;
    for (ValueId& input : again.inputs) input = Saved(input);
    for (ValueId& output : again.outputs) {
      const ValueId original = std::exchange(output, NewValue(output, "/again"));
      repeated_[original] = output;
    }
    nodes_.push_back(std::move(again));
  }

  void Reverse(const Taped& taped) {
    const Node& node = taped.node;
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return sums_.contains(id); }) ||
        !Varies(node) || ReverseAtOnce(taped)) {
      return;
    }
    if (taped.parts.empty()) {
      throw InputError("{} has no gradient; {}put stop_gradient before it", Describe(node),
                       node.op->foreign ? "give it a bprop, or " : "");
    }
    // An operator on 16-bit floats keeps those, and not the float32 values of its parts.
    const auto is_half = [&](ValueId id) { return IsHalf(graph_.type(id).dtype); };
    if (std::ranges::any_of(node.inputs, is_half) &&
        !repeated_.contains(taped.parts[0].node.outputs[0]))
      Repeat(taped);
    for (size_t i = taped.parts.size(); i-- > 0;) Reverse(taped.parts[i]);
  }

  // Returns false if the operator leaves its gradient to its parts.
  bool ReverseAtOnce(const Taped& taped) {
    const Node& node = taped.node;
    if (!node.bprop && (node.op->gradient == nullptr || node.attributes.contains(kLeftOut) ||
                        IsWidened(*node.op, graph_.types(node.inputs)))) {
      return false;
    }
    Writer writer(graph_, node, "/grad");
    Backward call = {{writer.body(), {}, node.attributes}};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      call.inputs.emplace_back(writer.Input(Saved(node.inputs[i]), node.rule.inputs[i]));
      call.wanted.push_back(varying_.contains(node.inputs[i]));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      call.outputs.push_back(writer.Input(Saved(node.outputs[i]), node.rule.outputs[i]));
      call.seeds.emplace_back();
      if (const auto sum = sums_.find(node.outputs[i]); sum != sums_.end())
        call.seeds.back() = writer.Input(sum->second, node.rule.outputs[i]);
    }
    const Gradients gradients = node.bprop ? Written(node, call, writer) : node.op->gradient(call);
    if (gradients.empty()) return false;
    Accumulate(node, gradients, writer);
    // A loop has no cut of its own for its gradient to follow.
    const bool nested = node.op->control == Control::kNested;
    writer.AddTo(nodes_, nested ? std::nullopt : std::optional(LeadTo(graph_, taped)));
    return true;
  }

  void Accumulate(const Node& node, const Gradients& gradients, Writer& writer) {
    // A value that is several inputs has its total at the first of them.
    std::vector<std::optional<Term>> totals(node.inputs.size());
    for (size_t i = 0; i < std::min(gradients.size(), totals.size()); ++i) {
      const ValueId input = node.inputs[i];
      const std::optional<Term>& gradient = gradients[i];
      if (!gradient || !varying_.contains(input)) continue;
      std::optional<Term>& total =
          totals[std::ranges::find(node.inputs, input) - node.inputs.begin()];
      if (!total && sums_.contains(input)) total = writer.Input(sums_[input], node.rule.inputs[i]);
      const Term term = gradient->SumTo(graph_.type(input).shape);
      total = total ? term + *total : term;
    }
    for (size_t i = 0; i < totals.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (const std::optional<Term>& total = totals[i])
        writer.Output(*total, sums_[input] = NewValue(input, "/grad"), node.rule.inputs[i]);
    }
  }

  // Copies the nodes of the user's gradient into the body.
  Gradients Written(const Node& node, const Backward& call, Writer& writer) {
    Graph& body = writer.body();
    std::map<ValueId, ValueId> inner;
    for (size_t i = 0; i < node.inputs.size(); ++i) inner[node.inputs[i]] = call[i].value();
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      inner[node.outputs[i]] = call.outputs[i].value();
      inner[node.bprop->seeds[i]] = call.SeedOrZeros(i).value();
    }
    const auto read = [&](ValueId id) {
      if (!inner.contains(id)) inner[id] = writer.Input(Saved(id)).value();
      return inner[id];
    };
    for (Node part : node.bprop->nodes) {
      for (ValueId& input : part.inputs) input = read(input);
      for (ValueId& output : part.outputs) {
        body.values.push_back(graph_.values[output]);
        const ValueId original = std::exchange(output, body.values.size() - 1);
        inner[original] = output;
      }
      body.nodes.push_back(std::move(part));
    }
    Gradients gradients;
    for (const std::optional<ValueId>& id : node.bprop->gradients)
      gradients.push_back(id ? std::optional(Term(body, read(*id))) : std::nullopt);
    return gradients;
  }

  Graph& graph_;
  const Node& request_;
  std::set<ValueId> varying_;        // The floats that depend on a source.
  std::map<ValueId, ValueId> sums_;  // For each value, its gradient through the nodes seen so far.
  std::map<ValueId, ValueId> repeated_;
  std::map<ValueId, const Taped*> remade_;  // By their results.
  std::vector<Node> nodes_;
};

}  // namespace

std::vector<ValueId> RequestGradients(Graph& graph, const std::string& name,
                                      const std::vector<ValueId>& losses,
                                      const std::vector<ValueId>& sources, size_t first_node,
                                      const std::vector<ValueId>& seeds) {
  if (sources.empty()) return {};
  std::vector<ValueId> operands = losses;
  operands.insert(operands.end(), seeds.begin(), seeds.end());
  operands.insert(operands.end(), sources.begin(), sources.end());
  const auto span = static_cast<int64_t>(graph.nodes.size() - first_node);
  return graph.AddNode(
      RequestOp(), name, operands,
      {{"losses", std::ssize(losses)}, {"seeds", std::ssize(seeds)}, {"span", span}});
}

bool IsGradientRequest(const Node& node) { return node.op == &RequestOp(); }

size_t SpanOf(const Node& request) { return IntAttribute(request.attributes, "span"); }

std::vector<Node> Differentiate(Graph& graph, const Node& request, std::span<const Taped> tape,
                                bool recompute_all) {
  std::vector<const Node*> forward;
  for (const Taped& taped : tape) forward.push_back(&taped.node);
  return Differentiator(graph, request).Run(tape, StretchesOf(graph, forward, recompute_all));
}

}  // namespace partita
