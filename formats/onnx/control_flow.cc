#include "formats/onnx/control_flow.h"

#include <algorithm>
#include <span>

#include "formats/onnx/loop.h"
#include "formats/onnx/node_proto.h"
#include "formats/onnx/sketches.h"

namespace partita {
namespace {

// With both branches, of which a run takes one.
Items AddBothBranches(Importer& importer, const onnx::NodeProto& node, const std::string& name,
                      ValueId truth) {
  Graph& graph = importer.graph();
  const ValueId taken = AsScalar(graph, truth, DType::kBool, name + "/condition");
  std::vector<Sketch> sketches;
  std::vector<Items> results;
  for (const std::string branch : {"then", "else"}) {
    sketches.push_back({graph.nodes.size()});
    results.push_back(importer.AddGraph(GraphAttribute(node, branch + "_branch"),
                                        fmt::format("{}/{}/", name, branch), {}));
    sketches.back().results = ValuesOf(results.back());
  }
  if (!HaveSameForm(graph, results[0], results[1]) || sketches[0].results.empty())
    throw UnknownInBody("its branches give different shapes");
  auto [bodies, operands] = ExtractInside(graph, name, sketches);
  operands.insert(operands.begin(), taken);
  return WithValues(results[0], graph.AddNode(OpNamed("If"), name, operands,
                                              {{"then", bodies[0]}, {"else", bodies[1]}}));
}

Items AddIf(Importer& importer, const onnx::NodeProto& node, const std::string& name) {
  if (node.input_size() != 1) throw InputError("it takes one condition");
  const ValueId truth = importer.Find(node.input(0)).tensor();
  const int64_t elements = NumElements(importer.graph().type(truth).shape);
  if (elements != 1) throw InputError("its condition has {} elements", elements);
  std::optional<Tensor> known = importer.DecideFromInputs(truth, "a branch");
  Items results;
  if (!known && !importer.TryBody([&] { results = AddBothBranches(importer, node, name, truth); }))
    return results;
  if (!known) known = importer.Decide(truth, "a branch");
  return importer.AddGraph(
      GraphAttribute(node, known->ToVector<int64_t>()[0] != 0 ? "then_branch" : "else_branch"),
      name + '/', {});
}

// Moves the axis of the turns to the front, or from there, and reverses it if it runs backwards.
class TurnAxes {
 public:
  TurnAxes(const Attributes& attributes, const std::string& side, size_t count)
      : axes_(IntsAttribute(attributes, "scan_" + side + "_axes", Shape(count))),
        backwards_(IntsAttribute(attributes, "scan_" + side + "_directions", Shape(count))),
        inputs_(side == "input") {
    if (axes_.size() != count || backwards_.size() != count)
      throw InputError("it needs an axis and a direction for each of its {} scanned {}s", count,
                       side);
  }

  ValueId Arrange(Graph& graph, size_t which, ValueId value, const std::string& name) const {
    const Term x(graph, value);
    const int64_t axis = x.Axis(axes_[which]);
    if (backwards_[which] != 0) {
      value = graph.Apply(
          "Slice", name + "/reversed", {value},
          {{"axes", inputs_ ? axis : 0}, {"starts", -1}, {"ends", INT64_MIN}, {"steps", -1}});
    }
    Shape order = x.AxesFrom(0);
    std::rotate(order.begin(), order.begin() + (inputs_ ? axis : 1), order.begin() + axis + 1);
    return axis == 0 ? value
                     : graph.Apply("Transpose", name + "/turned", {value}, {{"perm", order}});
  }

 private:
  Shape axes_;
  Shape backwards_;
  bool inputs_;
};

Items AddScan(Importer& importer, const onnx::NodeProto& node, const std::string& name) {
  if (importer.opset() < 9) throw InputError("Partita does not have its form of opset 8");
  Graph& graph = importer.graph();
  const Attributes attributes = PlainAttributesOf(node);
  const onnx::GraphProto& body = GraphAttribute(node, "body");
  const int64_t sliced = IntAttribute(attributes, "num_scan_inputs");
  if (sliced < 1 || sliced > node.input_size() || body.output_size() < node.input_size() - sliced)
    throw InputError("it cannot scan {} of its {} inputs", sliced, node.input_size());
  const int64_t states = node.input_size() - sliced;
  const TurnAxes in(attributes, "input", sliced);
  const TurnAxes out(attributes, "output", body.output_size() - states);
  std::vector<ValueId> operands;
  Items arguments;
  for (int i = 0; i < node.input_size(); ++i) {
    const std::string label = fmt::format("{}/input{}", name, i);
    const ValueId given = importer.Find(node.input(i)).tensor();
    operands.push_back(i < states ? given : in.Arrange(graph, i - states, given, label));
    TensorType type = graph.type(operands.back());
    if (i >= states) type.shape.erase(type.shape.begin());
    arguments.push_back(Item::Of(graph.AddPlaceholder(label, type)));
  }
  Sketch sketch = {graph.nodes.size(), ValuesOf(arguments)};
  const std::optional<std::string> obstacle = importer.TryBody([&] {
    for (const Item& result : importer.AddGraph(body, name + '/', arguments))
      sketch.results.push_back(result.tensor());
  });
  if (obstacle) throw InputError("{}", *obstacle);
  const int64_t turns = graph.type(operands.back()).shape[0];
  const auto [bodies, captured] = ExtractInside(graph, name, {sketch});
  operands.insert(operands.end(), captured.begin(), captured.end());
  const std::vector<ValueId> outputs = graph.AddNode(
      OpNamed("Scan"), name, operands,
      {{"body", bodies[0]}, {"states", states}, {"sliced", sliced}, {"turns", turns}});
  Items results;
  for (int i = 0; i < body.output_size(); ++i)
    results.push_back(Item::Of(i < states ? outputs[i]
                                          : out.Arrange(graph, i - states, outputs[i],
                                                        fmt::format("{}/output{}", name, i))));
  return results;
}

Items AddSequenceMap(Importer& importer, const onnx::NodeProto& node, const std::string& name) {
  const onnx::GraphProto& body = GraphAttribute(node, "body");
  Items given;
  for (const std::string& input : node.input()) given.push_back(importer.Find(input));
  if (given.empty() || given[0].kind != Item::kSequence) throw InputError("it takes a sequence");
  Items results(body.output_size(), {Item::kSequence});
  for (size_t place = 0; place < given[0].values.size(); ++place) {
    Items arguments = given;
    for (Item& argument : arguments) {
      if (argument.kind != Item::kSequence) continue;
      if (argument.values.size() != given[0].values.size())
        throw InputError("its sequences differ in length");
      argument = Item::Of(argument.values[place]);
    }
    const Items outputs =
        importer.AddGraph(body, fmt::format("{}/{}/", name, place), arguments, results);
    for (size_t i = 0; i < outputs.size(); ++i) results[i].values.push_back(outputs[i].tensor());
  }
  return results;
}

}  // namespace

bool IsControlFlow(const onnx::NodeProto& node) {
  return IsStandard(node, "If") || IsStandard(node, "Loop") || IsStandard(node, "Scan") ||
         IsStandard(node, "SequenceMap");
}

Items AddControlFlow(Importer& importer, const onnx::NodeProto& node, const std::string& name) {
  if (IsStandard(node, "If")) return AddIf(importer, node, name);
  if (IsStandard(node, "Loop")) return AddLoop(importer, node, name);
  return IsStandard(node, "Scan") ? AddScan(importer, node, name)
                                  : AddSequenceMap(importer, node, name);
}

}  // namespace partita
