#include "graph/passes/access.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <set>
#include <tuple>

namespace partita {
namespace {

// A gradient's nodes follow their forward nodes, which must therefore stay.
bool IsFree(const Node& node) { return !node.differentiated && !node.lead; }

bool IsFreeConcat(const Node& node) { return node.op->name == "Concat" && IsFree(node); }

// For each value, the Slice that makes it, if only Concats along the sliced axis read it. A Slice
// with other readers stays in the plan, where a saved strategy would pin it and so keep it apart.
std::vector<const Node*> SlicesForConcats(const Graph& graph) {
  std::vector<const Node*> slices(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (slices[input] == nullptr) continue;
      const Shape axes = IntsAttribute(slices[input]->attributes, "axes");
      if (!IsFreeConcat(node) || axes != Shape{IntAttribute(node.attributes, "axis")})
        slices[input] = nullptr;
    }
    if (node.op->name == "Slice" && IsFree(node) && !node.pin &&
        IntsAttribute(node.attributes, "steps") == Shape{1} &&
        !graph.values[node.inputs[0]].constant) {
      slices[node.outputs[0]] = &node;
    }
  }
  for (const GraphOutput& output : graph.outputs) slices[output.value] = nullptr;
  return slices;
}

}  // namespace

// No two dimensions of this window are adjacent: what can be viewed here can be viewed anywhere.
bool ViewsAnyStrides(const Node& node, const Shape& input, const Shape& output) {
  Window gapped = {input, Shape(input.size())};
  for (size_t d = 0; d < input.size(); ++d) gapped.strides[d] = static_cast<int64_t>(d) + 2;
  return node.op->view(gapped, output, node.attributes).has_value();
}

bool IsTransposition(const Node& node, const Shape& input, const Shape& output) {
  return input.size() == 2 && input[1] > 1 && output == Shape{input[1], input[0]} &&
         node.op->view(DenseWindow(input), output, node.attributes).value().strides ==
             Shape{1, input[1]};
}

bool LooksUpRows(const Node& node, size_t input) {
  return input == 0 && node.op->looks_up_rows != nullptr && node.op->looks_up_rows(node.attributes);
}

void MarkTiedTables(Graph& graph) {
  struct Readers {
    bool lookup = false;
    bool product = false;
    std::set<std::vector<Axes>> pins;  // How they cut its dimensions. Empty for one without a pin.
  };
  std::vector<Readers> readers(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value& value = graph.values[node.inputs[i]];
      if (!value.steady && (!value.constant || value.constant->buffer)) continue;
      const bool turns = node.op->view != nullptr && IsFloat(value.type.dtype) &&
                         IsTransposition(node, value.type.shape, graph.type(node.outputs[0]).shape);
      Readers& of = readers[node.inputs[i]];
      of.lookup = of.lookup || LooksUpRows(node, i);
      of.product = of.product || turns || (i == 1 && node.op->packing != nullptr);
      std::vector<Axes> cuts;
      for (const std::optional<size_t> f : node.pin ? node.rule.inputs[i] : FactorMap())
        cuts.push_back(f ? node.pin->sharding[*f].axes : Axes());
      of.pins.insert(cuts);
    }
  }
  for (ValueId id = 0; id < readers.size(); ++id)
    graph.values[id].tied =
        readers[id].lookup && readers[id].product && readers[id].pins.size() == 1;
}

void MergeSlicesIntoConcats(Graph& graph) {
  const std::vector<const Node*> slices = SlicesForConcats(graph);
  for (Node& node : graph.nodes) {
    if (!IsFreeConcat(node)) continue;
    const int64_t axis = IntAttribute(node.attributes, "axis");
    Shape starts;
    Shape sizes;
    bool merged = false;
    for (ValueId& input : node.inputs) {
      starts.push_back(0);
      sizes.push_back(graph.type(input).shape[axis]);
      const Node* slice = slices[input];
      if (slice == nullptr) continue;
      starts.back() = IntsAttribute(slice->attributes, "starts")[0];
      input = slice->inputs[0];
      merged = true;
    }
    if (!merged) continue;
    node.attributes["starts"] = starts;
    node.attributes["sizes"] = sizes;
    node.rule = node.op->infer(graph.types(node.inputs), node.attributes).rule;
  }
}

void MarkRereads(Graph& graph, int ranks, double cache_bytes) {
  struct Read {
    int fusion = 0;
    double when = -std::numeric_limits<double>::infinity();
  };
  // A view of most of a value counts as that value.
  std::vector<ValueId> viewed(graph.values.size());
  std::iota(viewed.begin(), viewed.end(), 0);
  std::vector<Read> last(viewed.size());
  const auto bytes = [&](ValueId id) { return static_cast<double>(graph.type(id).bytes()); };
  double touched = 0;  // By one rank so far, if weights are whole and all else is cut.
  for (Node& node : graph.nodes) {
    if (node.op->view != nullptr) {
      if (2 * bytes(node.outputs[0]) > bytes(node.inputs[0]))
        viewed[node.outputs[0]] = viewed[node.inputs[0]];
      continue;
    }
    const Work work =
        WorkOf(*node.op, graph.types(node.inputs), graph.types(node.outputs), node.attributes);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value& value = graph.values[viewed[node.inputs[i]]];
      Read& read = last[viewed[node.inputs[i]]];
      const bool all = work.bytes_read[i] == bytes(node.inputs[i]);
      node.rereads.push_back(Reread::kNo);
      if (all && touched - read.when <= cache_bytes) node.rereads[i] = Reread::kSoon;
      if (all && node.fusion != 0 && read.fusion == node.fusion) node.rereads[i] = Reread::kAtOnce;
      if (value.loaded() && node.rereads[i] != Reread::kAtOnce) touched += work.bytes_read[i];
      read = {node.fusion, touched};
    }
    for (const ValueId id : node.outputs) touched += graph.values[id].fused ? 0 : bytes(id) / ranks;
  }
}

void ForgetChangingWeights(Graph& graph) {
  const bool trains = std::ranges::any_of(graph.nodes, &Node::differentiated);
  for (Value& value : graph.values) value.steady = value.steady && !trains;
  for (const GraphOutput& output : graph.outputs) {
    if (const std::optional<size_t> input = output.laid_out_as())
      graph.values[graph.inputs[*input].value].steady = false;
  }
}

void MarkViews(Graph& graph) {
  std::vector<bool> delivered(graph.values.size());
  for (const GraphOutput& output : graph.outputs) delivered[output.value] = true;
  // Whether the value is all of an intermediate's memory, which an output can then take over.
  std::vector<bool> owns(graph.values.size());
  for (Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) owns[output] = true;
    if (node.op->view == nullptr) continue;
    const Value& input = graph.values[node.inputs[0]];
    Value& output = graph.values[node.outputs[0]];
    const Shape& from = input.type.shape;
    const Shape& to = output.type.shape;
    node.copies = input.strided && !ViewsAnyStrides(node, from, to);
    output.strided = (input.strided && !node.copies) ||
                     !IsDense(node.op->view(DenseWindow(from), to, node.attributes).value());
    output.views_loaded = !node.copies && (input.loaded() || input.views_loaded);
    output.steady =
        (input.tied || input.steady) && input.loaded() && IsTransposition(node, from, to);
    output.tied = input.tied && output.steady;
    owns[node.outputs[0]] = (node.copies || owns[node.inputs[0]]) && !output.strided &&
                            NumElements(from) == NumElements(to);
    if (delivered[node.outputs[0]] && !owns[node.outputs[0]]) node.copies = true;
  }
}

void ShareHalos(Graph& graph) {
  constexpr double kWidest = 16;  // Readers that lie further apart share too little.
  // The readers of one dimension of a value, with loops of one size and stride.
  using Family = std::tuple<ValueId, size_t, int64_t, double>;
  const auto for_each_reader = [&](const auto& visit) {
    for (Node& node : graph.nodes) {
      for (const auto& [place, reach] : node.rule.reaches) {
        if (reach.copied) continue;
        visit(node, place, reach,
              Family(node.inputs[place.first], place.second, reach.size, reach.stride));
      }
    }
  };
  std::map<Family, Reach> widest;
  for_each_reader([&](Node& /*node*/, const auto& /*place*/, const Reach& reach, Family family) {
    Reach& all = widest.try_emplace(family, reach).first->second;
    all.first = std::min(all.first, reach.first);
    all.last = std::max(all.last, reach.last);
  });
  for_each_reader([&](Node& node, const auto& place, const Reach& reach, Family family) {
    const Reach& all = widest.at(family);
    const double width = all.last - all.first;
    if (all != reach && width <= std::min(kWidest, static_cast<double>(reach.size) / 4))
      node.shared_reaches[place] = all;
  });
}

}  // namespace partita
