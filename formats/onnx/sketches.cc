#include "formats/onnx/sketches.h"

#include <algorithm>
#include <span>

namespace partita {

std::vector<ValueId> ValuesOf(const Items& items) {
  std::vector<ValueId> values;
  for (const Item& item : items)
    values.insert(values.end(), item.values.begin(), item.values.end());
  return values;
}

Items WithValues(Items form, const std::vector<ValueId>& values) {
  size_t next = 0;
  for (Item& item : form) {
    for (ValueId& value : item.values) value = values.at(next++);
  }
  return form;
}

bool HaveSameForm(const Graph& graph, const Items& some, const Items& others) {
  return std::ranges::equal(some, others, [&](const Item& one, const Item& other) {
    return one.kind == other.kind && graph.types(one.values) == graph.types(other.values);
  });
}

ValueId AsScalar(Graph& graph, ValueId value, DType dtype, const std::string& name) {
  if (!graph.type(value).shape.empty())
    value = graph.Apply("Reshape", name, {value}, {{"shape", Shape()}});
  if (graph.type(value).dtype == dtype) return value;
  return graph.Apply("Cast", name + "/cast", {value}, {{"to", static_cast<int64_t>(dtype)}});
}

Extracted ExtractInside(Graph& graph, const std::string& name,
                        const std::vector<Sketch>& sketches) {
  for (Node& node : std::span(graph.nodes).subspan(sketches[0].first_node)) {
    if (node.name.starts_with(name + '/')) node.name.erase(0, name.size() + 1);
  }
  return Extract(graph, sketches);
}

}  // namespace partita
