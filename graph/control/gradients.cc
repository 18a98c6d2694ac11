#include "graph/control/gradients.h"

#include <algorithm>

#include "graph/define/body.h"
#include "graph/passes/gradient.h"
#include "tensor/error.h"

namespace partita {
namespace {

using Places = Shape;  // Of some operands.

template <typename Chosen>
Places PlacesWhere(int64_t first, int64_t end, Chosen chosen) {
  Places places;
  for (int64_t place = first; place < end; ++place) {
    if (chosen(place)) places.push_back(place);
  }
  return places;
}

Places WantedInputs(const Backward& call, int64_t first, int64_t end) {
  return PlacesWhere(first, end, [&](int64_t i) { return call.wanted[i]; });
}

Places SeededOutputs(const Backward& call, int64_t first, int64_t end) {
  return PlacesWhere(first, end, [&](int64_t i) { return call.seeds[i].has_value(); });
}

// Any of them may come to depend on a wanted input in a later turn.
Places FloatStates(const Backward& call) {
  return PlacesWhere(0, call.Int("states"), [&](int64_t i) { return IsInexact(call[i].dtype()); });
}

Places Both(Places first, const Places& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Terms At(const Terms& terms, const Places& places) {
  Terms chosen;
  for (const int64_t place : places) chosen.push_back(terms[place]);
  return chosen;
}

Terms SeedsAt(const Backward& call, const Places& places) {
  Terms seeds;
  for (const int64_t place : places) seeds.push_back(call.SeedOrZeros(place));
  return seeds;
}

Terms ZerosLike(Terms terms) {
  for (Term& term : terms) term = term.Zeros();
  return terms;
}

Gradients Scattered(size_t inputs, const Places& places, const Terms& terms) {
  Gradients gradients(inputs);
  for (size_t i = 0; i < places.size(); ++i) gradients[places[i]] = terms[i];
  return gradients;
}

Terms Request(Graph& graph, const Terms& losses, const Terms& seeds, const Terms& sources,
              size_t first) {
  const auto values = [](const Terms& terms) {
    std::vector<ValueId> ids;
    for (const Term& term : terms) ids.push_back(term.value());
    return ids;
  };
  Terms gradients;
  for (const ValueId id :
       RequestGradients(graph, "grad", values(losses), values(sources), first, values(seeds)))
    gradients.emplace_back(graph, id);
  return gradients;
}

struct Pulled {
  Terms outputs;
  Terms gradients;
};

// Computes `body`, and the gradients by its inputs `by` for these seeds of its outputs `of`.
Pulled PullBack(Graph& graph, const Graph& body, Terms inputs, const Places& by, const Places& of,
                const Terms& seeds) {
  for (const int64_t place : by) inputs[place] = inputs[place].Map("Identity");
  const size_t first = graph.nodes.size();
  const Terms outputs = Inline(graph, body, inputs);
  return {outputs, Request(graph, At(outputs, of), seeds, At(inputs, by), first)};
}

}  // namespace

Gradients IfGradient(const Backward& call) {
  const Places by = WantedInputs(call, 1, std::ssize(call.inputs));
  const Places of = SeededOutputs(call, 0, std::ssize(call.outputs));
  Places in_body = by;
  for (int64_t& place : in_body) --place;
  const Terms operands = Joined({call.All(), SeedsAt(call, of)});
  const size_t captured = call.inputs.size() - 1;
  Attributes branches;
  for (const char* name : {"then", "else"}) {
    branches[name] = WriteBody(TypesOf(Part(operands, 1)), [&](Graph& graph, const Terms& in) {
      return PullBack(graph, BodyAttribute(call.attributes, name), Part(in, 0, captured), in_body,
                      of, Part(in, captured))
          .gradients;
    });
  }
  return Scattered(call.inputs.size(), by, ApplyAll(call.body, "If", operands, branches));
}

Gradients ScanGradient(const Backward& call) {
  const Graph& body = BodyAttribute(call.attributes, "body");
  const int64_t states = call.Int("states");
  const int64_t varying = states + call.Int("sliced");
  const int64_t results = std::ssize(body.outputs);
  if (std::ssize(call.outputs) < results + states)
    throw InputError("a gradient needs the state of each of a loop's {} turns, which is too much",
                     call.Int("turns"));
  const Places carried = FloatStates(call);
  const Places slices = WantedInputs(call, states, varying);
  const Places shared = WantedInputs(call, varying, std::ssize(call.inputs));
  const Places stacked = SeededOutputs(call, states, results);
  const Places histories = SeededOutputs(call, results, results + states);
  const Terms inputs = call.All();
  const ScanOperands operands = {
      .turns = call.Int("turns"),
      .states = Joined({SeedsAt(call, carried), ZerosLike(At(inputs, shared))}),
      .sliced = Joined({Part(call.outputs, results), Part(inputs, states, varying - states),
                        SeedsAt(call, stacked), SeedsAt(call, histories)}),
      .captured = Part(inputs, varying),
      .reverse = !call.Flag("reverse")};
  const Places by = Both(Both(carried, shared), slices);
  const Terms outputs = ApplyScan(call.body, operands, [&](Graph& graph, const Terms& in) {
    const size_t sums = operands.states.size();
    const Terms seeds = Part(in, sums + varying, stacked.size() + histories.size());
    const Terms primal = Joined({Part(in, sums, varying), Part(in, sums + operands.sliced.size())});
    Terms next = PullBack(graph, body, primal, by, Both(carried, stacked),
                          Joined({Part(in, 0, carried.size()), Part(seeds, 0, stacked.size())}))
                     .gradients;
    for (size_t i = carried.size(); i < sums; ++i) next[i] = in[i] + next[i];
    for (size_t h = 0; h < histories.size(); ++h) {
      Term& of_state = next[std::ranges::find(carried, histories[h] - results) - carried.begin()];
      of_state = of_state + seeds[stacked.size() + h];
    }
    return next;
  });
  return Scattered(inputs.size(), by, outputs);
}

Gradients WhileGradient(const Backward& call) {
  const Places by = WantedInputs(call, 0, std::ssize(call.inputs));
  Attributes attributes = call.attributes;
  attributes["by"] = by;
  const Terms operands = Joined({call.All(), SeedsAt(call, FloatStates(call))});
  return Scattered(call.inputs.size(), by,
                   ApplyAll(call.body, "WhileBackwards", operands, attributes));
}

// The loop again, with a tangent beside each float state. A turn's tangents are the gradient of
// its gradient by the seeds, in which that is linear.
Gradients WhileBackwardsGradient(const Backward& call) {
  const Graph& body = BodyAttribute(call.attributes, "body");
  const int64_t states = call.Int("states");
  const int64_t primals = std::ssize(body.inputs);
  if (!WantedInputs(call, 0, primals).empty()) return {};
  const Places carried = FloatStates(call);
  const Places given = call.Ints("by");
  const Terms inputs = Part(call.All(), 0, primals);
  Terms tangents = ZerosLike(inputs);
  for (size_t i = 0; i < given.size(); ++i) tangents[given[i]] = call.SeedOrZeros(i);
  const Places shared =
      PlacesWhere(states, primals, [&](int64_t i) { return std::ranges::count(given, i) > 0; });
  const Terms operands = Joined(
      {Part(inputs, 0, states), At(tangents, carried), Part(inputs, states), At(tangents, shared)});
  const size_t all_states = states + carried.size();
  const auto primal = [&](const Terms& in) {
    return Joined({Part(in, 0, states), Part(in, all_states, primals - states)});
  };
  const Body test = WriteBody(TypesOf(operands), [&](Graph& graph, const Terms& in) {
    return Inline(graph, BodyAttribute(call.attributes, "cond"), primal(in));
  });
  const Body turn = WriteBody(TypesOf(operands), [&](Graph& graph, const Terms& in) {
    Terms seeds = ZerosLike(At(in, carried));
    for (Term& seed : seeds) seed = seed.Map("Identity");
    const size_t first = graph.nodes.size();
    const Pulled pulled = PullBack(graph, body, primal(in), Both(carried, shared), carried, seeds);
    const Terms along =
        Joined({Part(in, states, carried.size()), Part(in, in.size() - shared.size())});
    return Joined({pulled.outputs, Request(graph, pulled.gradients, along, seeds, first)});
  });
  const Terms outputs =
      ApplyAll(call.body, "While", operands,
               {{"cond", test}, {"body", turn}, {"states", static_cast<int64_t>(all_states)}});
  Gradients gradients(primals);
  gradients.insert(gradients.end(), outputs.begin() + states, outputs.end());
  return gradients;
}

bool CanRun(const Node& node) { return node.op->gradient != WhileBackwardsGradient; }

void CheckCanRun(const Node& node) {
  if (CanRun(node)) return;
  throw InputError(
      "\"{}\" is the gradient of a loop whose turns are not counted beforehand, which has none; "
      "use scan, fori_loop "
      "with fixed bounds, jvp or stop_gradient",
      node.name.substr(0, node.name.rfind('/')));
}

}  // namespace partita
