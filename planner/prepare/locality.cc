#include "planner/prepare/locality.h"

#include <map>

#include "tensor/hash.h"

namespace partita {
namespace {

constexpr int64_t kSamples = 256;

// Where a value's elements lie in a loaded one.
struct Origin {
  ValueId loaded = 0;
  Window window;
};

// The same for the output of a view, of a Cast, or of a Gather of one constant index, as in
// edges[0].
std::optional<Window> WindowAfter(const Graph& graph, const Node& node, Window window) {
  if (node.op->view != nullptr)
    return node.op->view(window, graph.type(node.outputs[0]).shape, node.attributes);
  if (node.op->name == "Cast") return window;
  if (node.op->looks_up_rows == nullptr) return std::nullopt;
  const std::optional<Source>& index = graph.values[node.inputs[1]].constant;
  if (!index || !index->window.shape.empty()) return std::nullopt;
  const int64_t axis = IntAttribute(node.attributes, "axis");
  const int64_t place = ReadWhole(*index).ToVector<int64_t>()[0];
  if (place < -window.shape[axis] || place >= window.shape[axis]) return std::nullopt;
  window.offset += (place < 0 ? place + window.shape[axis] : place) * window.strides[axis];
  window.shape.erase(window.shape.begin() + axis);
  window.strides.erase(window.strides.begin() + axis);
  return window;
}

Shape Unflattened(int64_t place, Shape shape) {
  for (size_t d = shape.size(); d-- > 0;) place /= std::exchange(shape[d], place % shape[d]);
  return shape;
}

std::optional<int64_t> ElementOf(const Preparation& work, const Origin& origin, int64_t place) {
  const Value& value = work.graph.values[origin.loaded];
  int64_t offset = origin.window.offset;
  const Shape position = Unflattened(place, origin.window.shape);
  for (size_t d = 0; d < position.size(); ++d) offset += position[d] * origin.window.strides[d];
  const Box box = {Unflattened(offset, value.type.shape), Shape(value.type.shape.size(), 1)};
  const Tensor element({value.type.dtype, box.shape});
  if (value.constant) {
    ReadBox(*value.constant, box, element.view());
  } else if (!work.options.peek || !work.options.peek(value.name, box, element.view())) {
    return std::nullopt;
  }
  return element.ToVector<int64_t>()[0];
}

// One from each of as many equal stretches, at a place that no pattern of the mesh can follow.
std::vector<std::pair<double, int64_t>> SampleOf(const Preparation& work, const Origin& origin) {
  const int64_t count = NumElements(origin.window.shape);
  std::vector<std::pair<double, int64_t>> sample;
  for (int64_t s = 0; s < kSamples; ++s) {
    const int64_t place =
        (s * count / kSamples) + static_cast<int64_t>(Mix(0, s) % (count / kSamples));
    if (const std::optional<int64_t> index = ElementOf(work, origin, place))
      sample.emplace_back(static_cast<double>(place) / static_cast<double>(count), *index);
  }
  return sample;
}

}  // namespace

void SampleIndices(Preparation& work) {
  if (work.options.cutting_ranks() == 1) return;
  Graph& graph = work.graph;
  std::map<ValueId, Origin> origins;
  std::map<ValueId, std::vector<std::pair<double, int64_t>>> samples;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    const TensorType& type = graph.type(id);
    if (graph.values[id].loaded() && IsInteger(type.dtype) &&
        NumElements(type.shape) >= kFewestPicksByOwner)
      origins[id] = {id, DenseWindow(type.shape)};
  }
  for (Node& node : graph.nodes) {
    if (const auto from = node.inputs.empty() ? origins.end() : origins.find(node.inputs[0]);
        from != origins.end()) {
      if (const std::optional<Window> window = WindowAfter(graph, node, from->second.window))
        origins[node.outputs[0]] = {from->second.loaded, *window};
    }
    if (!node.rule.owned || !origins.contains(node.inputs[1]) ||
        NumElements(graph.type(node.inputs[1]).shape) < kFewestPicksByOwner)
      continue;
    if (!samples.contains(node.inputs[1]))
      samples[node.inputs[1]] = SampleOf(work, origins[node.inputs[1]]);
    const int64_t rows = node.rule.factors[node.rule.owned->rows].size;
    for (const auto& [place, index] : samples[node.inputs[1]])
      node.picks.push_back({place, static_cast<double>(index < 0 ? index + rows : index) /
                                       static_cast<double>(rows)});
  }
}

}  // namespace partita
