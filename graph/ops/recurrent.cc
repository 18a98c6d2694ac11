// Recurrent networks. Each direction is one Scan, whose products with the inputs are taken
// beforehand for all steps at once.
#include <algorithm>
#include <ranges>

#include "graph/define/body.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

using Activation = std::function<Term(const Term&)>;

// ONNX lists the parameters of all activations that have any in a row.
std::vector<Activation> ActivationsOf(const Call& call, const std::string& usual,
                                      int64_t directions) {
  const std::string names =
      TextAttribute(call.attributes, "activations", directions == 1 ? usual : usual + "," + usual);
  std::map<std::string, std::vector<double>> parameters;
  for (const std::string name : {"alpha", "beta"}) {
    parameters[name] =
        FloatsAttribute(call.attributes, "activation_" + name, std::vector<double>());
    std::ranges::reverse(parameters[name]);
  }
  std::vector<Activation> activations;
  for (const auto word : std::views::split(names, ',')) {
    const std::string name =
        ChoiceAttribute({{"activations", std::string(word.begin(), word.end())}}, "activations",
                        {"Tanh", "Sigmoid", "Relu", "Affine", "LeakyRelu", "ThresholdedRelu",
                         "ScaledTanh", "HardSigmoid", "Elu", "Softsign", "Softplus"});
    const OpDef* op = FindOp(name);
    Attributes own;
    for (auto& [parameter, values] : parameters) {
      if (values.empty() || (op != nullptr && !op->Knows(parameter))) continue;
      own[parameter] = values.back();
      values.pop_back();
    }
    activations.emplace_back([=, limit = call.Float("clip", 0)](const Term& given) {
      const Term x = limit > 0 ? Min(Max(given, -limit), limit) : given;
      if (op != nullptr) return Apply(name, {x}, own);
      const double alpha = FloatAttribute(own, "alpha", 1);
      if (name == "Affine") return (x * alpha) + FloatAttribute(own, "beta", 0);
      return (x * FloatAttribute(own, "beta", 1)).Map("Tanh") * alpha;
    });
  }
  return activations;
}

// What one step of one direction is given.
struct Cell {
  const Call& call;
  std::span<const Activation> activations;
  Terms states;    // [batch, hidden] each.
  Term input;      // The product with the input, and its biases: [batch, gates * hidden].
  Term weights;    // The recurrent ones, [hidden, gates * hidden].
  Term remainder;  // The peepholes of an LSTM, or the recurrent bias of a GRU's last gate.

  Term Gate(const Term& all, int64_t gate, int64_t count = 1) const {
    return all.Slice(-1, gate * weights.Size(0), (gate + count) * weights.Size(0));
  }
};

Terms StepOfRnn(const Cell& cell) {
  return {cell.activations[0](Binary("MatMul", cell.states[0], cell.weights) + cell.input)};
}

Terms StepOfGru(const Cell& cell) {
  const Term& hidden = cell.states[0];
  const Term both =
      Binary("MatMul", hidden, cell.Gate(cell.weights, 0, 2)) + cell.Gate(cell.input, 0, 2);
  const Term update = cell.activations[0](cell.Gate(both, 0));
  const Term reset = cell.activations[0](cell.Gate(both, 1));
  const auto recur = [&](const Term& from) {
    return Binary("MatMul", from, cell.Gate(cell.weights, 2)) + cell.remainder;
  };
  const Term recurred =
      cell.call.Flag("linear_before_reset") ? reset * recur(hidden) : recur(reset * hidden);
  return {((1.0 - update) * cell.activations[1](cell.Gate(cell.input, 2) + recurred)) +
          (update * hidden)};
}

// The gates are input, output, forget and cell.
Terms StepOfLstm(const Cell& cell) {
  const Term all = Binary("MatMul", cell.states[0], cell.weights) + cell.input;
  const auto gate = [&](int64_t which, const Term& seen) {
    const Term sum = cell.Gate(all, which);
    return cell.activations[0](cell.call.Has(7) ? sum + (cell.Gate(cell.remainder, which) * seen)
                                                : sum);
  };
  const Term in = gate(0, cell.states[1]);
  const Term forget = cell.call.Flag("input_forget") ? 1.0 - in : gate(2, cell.states[1]);
  const Term memory = (forget * cell.states[1]) + (in * cell.activations[1](cell.Gate(all, 3)));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct Network {
  int64_t gates = 1;
  size_t states = 1;
  std::string activations;
  Terms (*step)(const Cell& cell) = nullptr;
};

// Between ONNX's two layouts, which differ in their first two dimensions.
Term InLayout(const Call& call, const Term& x) {
  if (x.dims() != 3) throw InputError("it takes 3 dimensions, not {}", ToString(x.shape()));
  return call.Flag("layout") ? x.Transpose({1, 0, 2}) : x;
}

// Returns the last states, and then the hidden state of each step.
Terms RunDirection(const Call& call, const Network& network, int64_t direction, bool reverse,
                   std::span<const Activation> activations) {
  const auto own = [&](const Term& both) {
    return both.Slice(0, direction, direction + 1).Squeeze(0);
  };
  const Term x = InLayout(call, call[0]);
  const Term weights = own(call[2]).Transposed();
  const int64_t hidden = weights.Size(0);
  const int64_t width = network.gates * hidden;
  const Term biases =
      (call.Has(3) ? own(call[3]) : x.Like(0).Expand({2 * width})).Reshape({2 * width});
  const int64_t early =
      network.step == StepOfGru ? 2 * hidden : width;  // The biases that add up at once.
  Term input = Binary("MatMul", x, own(call[1]).Transposed());
  if (call.Has(3))
    input = input + (biases.Slice(0, 0, width) +
                     biases.Slice(0, width, width + early).Pad(0, 0, width - early, x.Like(0)));
  ScanOperands loop = {
      .turns = x.Size(0),
      .sliced = {input},
      .captured = {weights, call.Has(7) ? own(call[7]) : biases.Slice(0, width + early, 2 * width)},
      .reverse = reverse};
  for (size_t s = 0; s < network.states; ++s)
    loop.states.push_back(call.Has(5 + s) ? own(InLayout(call, call[5 + s]))
                                          : x.Like(0).Expand({x.Size(1), hidden}));
  if (call.Has(4))
    loop.sliced.push_back(Less(x.Positions(0), CheckedIndices(call[4], x.Size(0) + 1).Before(1)));
  return ApplyScan(call.body, loop, [&](Graph& /*body*/, const Terms& in) {
    const Terms states = Part(in, 0, network.states);
    Terms next =
        network.step({call, activations, states, in[states.size()], in.rbegin()[1], in.back()});
    next.push_back(next[0]);
    // A sequence that has ended keeps its states, and gives zeros.
    for (size_t s = 0; call.Has(4) && s < next.size(); ++s)
      next[s] =
          Where(in[states.size() + 1], next[s], s < states.size() ? TermOrNumber(states[s]) : 0.0);
    return next;
  });
}

Terms ExpandNetwork(const Call& call, const Network& network) {
  CommonDType(TypesOf({call[0], call[1], call[2]}), IsFloat);
  const std::string way = call.Choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const int64_t hidden = call.Int("hidden_size", call[2].Size(-1));
  if (hidden != call[2].Size(-1) ||
      call[1].shape() != Shape{directions, network.gates * hidden, call[0].Size(-1)} ||
      call[2].shape() != Shape{directions, network.gates * hidden, hidden}) {
    throw InputError(
        "weights {} and {} do not fit an input of {}, {} directions and {} hidden units",
        ToString(call[1].shape()), ToString(call[2].shape()), ToString(call[0].shape()), directions,
        hidden);
  }
  const std::vector<Activation> activations = ActivationsOf(call, network.activations, directions);
  const int64_t each = std::ranges::count(network.activations, ',') + 1;
  if (std::ssize(activations) < each * directions)
    throw InputError("it takes {} activations, not {}", each * directions, activations.size());
  std::vector<Terms> results(network.states + 1);
  for (int64_t d = 0; d < directions; ++d) {
    const Terms ends = RunDirection(call, network, d, d == 1 || way == "reverse",
                                    std::span(activations).subspan(d * each));
    results[0].push_back(ends.back().Unsqueeze({1}));
    for (size_t s = 0; s < network.states; ++s) results[s + 1].push_back(ends[s].Unsqueeze({0}));
  }
  const Term steps = Concat(results[0], 1);
  Terms outputs = {call.Flag("layout") ? steps.Transpose({2, 0, 1, 3}) : steps};
  for (size_t s = 0; s < network.states; ++s)
    outputs.push_back(InLayout(call, Concat(results[s + 1], 0)));
  return outputs;
}

Terms ExpandReverseSequence(const Call& call) {
  const Term& x = call[0];
  const int64_t time = x.Axis(call.Int("time_axis", 0));
  const int64_t batch = x.Axis(call.Int("batch_axis", 1));
  if (time == batch || call[1].shape() != Shape{x.Size(batch)})
    throw InputError("lengths {} do not fit axis {} of {}", ToString(call[1].shape()), batch,
                     ToString(x.shape()));
  const Term lengths = CheckedIndices(call[1], x.Size(time) + 1).Before(x.dims() - 1 - batch);
  const Term steps = x.Positions(time);
  const Term from = Where(Less(steps, lengths), lengths - steps - 1.0, steps);
  return {Apply("GatherElements", {x, from.Expand(x.shape())}, {{"axis", time}})};
}

OpDef Recurrent(std::string_view name, decltype(OpDef::expand) expand, int64_t gates, size_t inputs,
                std::vector<std::string_view> attributes) {
  attributes.insert(attributes.end(), {"activations", "activation_alpha", "activation_beta", "clip",
                                       "direction", "hidden_size", "layout", "num_outputs"});
  const Example example = {{F32({3, 5, 2}), F32({1, gates * 4, 2}), F32({1, gates * 4, 4})}};
  OpDef op = WithInputs(Composed(name, expand, example, std::move(attributes)), 3, inputs);
  op.oldest_opset = 7;
  return op;
}

}  // namespace

std::vector<OpDef> RecurrentOps() {
  return {Recurrent("RNN",
                    [](const Call& call) { return ExpandNetwork(call, {1, 1, "Tanh", StepOfRnn}); },
                    1, 6, {}),
          Recurrent("GRU",
                    [](const Call& call) {
                      return ExpandNetwork(call, {3, 1, "Sigmoid,Tanh", StepOfGru});
                    },
                    3, 6, {"linear_before_reset"}),
          Recurrent("LSTM",
                    [](const Call& call) {
                      return ExpandNetwork(call, {4, 2, "Sigmoid,Tanh,Tanh", StepOfLstm});
                    },
                    4, 8, {"input_forget"}),
          TakingHalf(Composed("ReverseSequence", ExpandReverseSequence, {{F32({6, 5}), I64({5})}},
                              {"batch_axis", "time_axis"}))};
}

}  // namespace partita
