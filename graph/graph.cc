#include "graph/graph.h"

#include <algorithm>
#include <set>
#include <utility>

#include "graph/define/composition.h"
#include "tensor/error.h"
#include "tensor/text.h"

namespace partita {
namespace {

void CheckCall(const Node& node) {
  const OpDef& op = *node.op;
  if (node.inputs.size() < op.min_inputs || node.inputs.size() > op.max_inputs) {
    const bool few = node.inputs.size() < op.min_inputs;
    throw InputError("it has {} inputs but takes at {} {}", node.inputs.size(),
                     few ? "least" : "most", few ? op.min_inputs : op.max_inputs);
  }
  for (const auto& [name, value] : node.attributes) {
    if (name != kLeftOut && !op.Knows(name)) {
      throw InputError("Partita does not know its attribute \"{}\"", name);
    }
  }
}

}  // namespace

std::string Describe(const Node& node) {
  return fmt::format("{} \"{}\"", node.op->name, Printable(node.name));
}

void RenameValues(Node& node, const std::function<ValueId(ValueId)>& renamed) {
  const auto rename = [&](std::optional<ValueId>& id) {
    if (id) id = renamed(*id);
  };
  for (ValueId& id : node.inputs) id = renamed(id);
  for (ValueId& id : node.outputs) id = renamed(id);
  rename(node.key);
  rename(node.turn);
  if (node.lead) node.lead->leader = renamed(node.lead->leader);
  if (!node.bprop) return;
  Bprop bprop = *node.bprop;
  for (ValueId& id : bprop.seeds) id = renamed(id);
  for (Node& part : bprop.nodes) RenameValues(part, renamed);
  std::ranges::for_each(bprop.gradients, rename);
  node.bprop = std::make_shared<Bprop>(std::move(bprop));
}

std::vector<ValueId> ValuesNeededBy(const Node& node) {
  std::vector<ValueId> needed = node.inputs;
  for (const std::optional<ValueId>& id : {node.key, node.turn}) {
    if (id) needed.push_back(*id);
  }
  if (!node.bprop) return needed;
  std::set<ValueId> own(node.bprop->seeds.begin(), node.bprop->seeds.end());
  own.insert(node.outputs.begin(), node.outputs.end());
  const auto need = [&](ValueId id) {
    if (!own.contains(id)) needed.push_back(id);
  };
  for (const Node& part : node.bprop->nodes) {
    std::ranges::for_each(ValuesNeededBy(part), need);
    own.insert(part.outputs.begin(), part.outputs.end());
  }
  for (const std::optional<ValueId>& id : node.bprop->gradients) {
    if (id) need(*id);
  }
  return needed;
}

void CheckNodeCount(int64_t count) {
  if (count > kMaxNodes) throw InputError("a graph has at most {} operators", kMaxNodes);
}

ValueId Graph::AddValue(Value value) {
  CheckShape(value.type.shape);
  values.push_back(std::move(value));
  return values.size() - 1;
}

ValueId Graph::AddInput(std::string name, const TensorType& type, std::optional<Layout> layout) {
  if (layout && layout->dims.size() != type.shape.size()) {
    throw InputError("input \"{}\" is {} but its layout is {}", name, ToString(type),
                     ToString(*layout));
  }
  inputs.push_back(
      {AddValue({.name = std::move(name), .type = type, .input = true}), std::move(layout)});
  return inputs.back().value;
}

ValueId Graph::AddConstant(std::string name, Source source) {
  TensorType type = source.type();
  return AddValue({std::move(name), std::move(type), std::move(source)});
}

std::vector<ValueId> Graph::AddNode(const OpDef& op, const std::string& name,
                                    const std::vector<ValueId>& operands, Attributes attributes,
                                    const std::vector<std::string>& output_names) {
  Node node{.name = name, .op = &op, .attributes = std::move(attributes), .inputs = operands};
  const auto output_name = [&](size_t i) {
    if (i < output_names.size() && !output_names[i].empty()) return output_names[i];
    return i == 0 ? name : fmt::format("{}:{}", name, i);
  };
  try {
    CheckCall(node);
    CheckNodeCount(std::ssize(nodes) + 1);
    Signature signature;
    if (op.infer != nullptr && !IsWidened(op, types(operands))) {
      signature = op.infer(types(operands), node.attributes);
    } else {
      const Graph body = Expand(*this, node);
      // A result that follows from the inputs' types alone needs no node.
      if (const std::optional<Source>& known = body.values[body.outputs[0].value].constant) {
        return {AddConstant(output_name(0), *known)};
      }
      signature = SignatureOf(body);
    }
    node.rule = std::move(signature.rule);
    for (const TensorType& output : signature.outputs) {
      node.outputs.push_back(AddValue({output_name(node.outputs.size()), output}));
    }
  } catch (const InputError& error) {
    throw InputError("{}: {}", Describe(node), error.what());
  }
  nodes.push_back(std::move(node));
  return nodes.back().outputs;
}

ValueId Graph::Apply(std::string_view op, const std::string& name,
                     const std::vector<ValueId>& operands, Attributes attributes) {
  return AddNode(OpNamed(op), name, operands, std::move(attributes)).front();
}

void Graph::AddOutput(std::string name, ValueId value, std::optional<size_t> overwrites) {
  if (overwrites) {
    const Value& input = values[inputs.at(*overwrites).value];
    if (input.type != type(value)) {
      throw InputError(R"(output "{}" is {}, so it cannot overwrite "{}", which is {})", name,
                       ToString(type(value)), input.name, ToString(input.type));
    }
    if (std::ranges::count(outputs, overwrites, &GraphOutput::overwrites) > 0) {
      throw InputError("two outputs overwrite \"{}\"", input.name);
    }
    inputs[*overwrites].kept = true;
  }
  outputs.push_back({std::move(name), value, overwrites});
}

Types Graph::types(const std::vector<ValueId>& ids) const {
  Types result;
  for (const ValueId id : ids) result.push_back(type(id));
  return result;
}

std::vector<ValueId> Graph::KeptValues() const {
  std::vector<ValueId> kept;
  for (const GraphInput& input : inputs) {
    if (input.kept) kept.push_back(input.value);
  }
  for (ValueId id = 0; id < values.size(); ++id) {
    if (values[id].tied && values[id].constant) kept.push_back(id);
  }
  return kept;
}

bool IsComposition(const Graph& graph, const Node& node) {
  return IsComposition(*node.op, graph.types(node.inputs), node.attributes);
}

Graph SingleNodeGraph(const OpDef& op, const Example& call) {
  Graph graph;
  std::vector<ValueId> inputs;
  for (const TensorType& type : call.inputs) {
    inputs.push_back(graph.AddInput(fmt::format("x{}", inputs.size()), type));
  }
  for (const ValueId output : graph.AddNode(op, std::string(op.name), inputs, call.attributes)) {
    graph.AddOutput(fmt::format("y{}", graph.outputs.size()), output);
  }
  return graph;
}

}  // namespace partita
