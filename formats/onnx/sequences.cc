#include "formats/onnx/sequences.h"

#include "formats/onnx/node_proto.h"

namespace partita {
namespace {

class SequenceNode {
 public:
  SequenceNode(Importer& importer, const onnx::NodeProto& node, const std::string& name)
      : importer_(importer),
        graph_(importer.graph()),
        node_(node),
        name_(name),
        attributes_(PlainAttributesOf(node)) {}

  Item Add() {
    const std::string& op = node_.op_type();
    if (op == "Optional") return Input(0);
    if (op == "OptionalHasElement")
      return Number(DType::kBool, Input(0).kind == Item::kNothing ? 0 : 1);
    if (op == "OptionalGetElement") {
      if (Input(0).kind == Item::kNothing) throw InputError("its input is empty");
      return Input(0);
    }
    if (op == "SplitToSequence") return Split();
    Item sequence = {Item::kSequence};
    if (op == "SequenceEmpty" || op == "SequenceConstruct") {
      for (int i = 0; i < node_.input_size(); ++i) sequence.values.push_back(Input(i).tensor());
      return sequence;
    }
    if (Input(0).kind != Item::kSequence) throw InputError("it takes a sequence");
    std::vector<ValueId>& values = sequence.values = Input(0).values;
    const int64_t length = std::ssize(values);
    if (op == "SequenceLength") return Number(DType::kInt64, length);
    if (op == "SequenceAt") return Item::Of(values[Position(1, length, length - 1)]);
    if (op == "ConcatFromSequence") return Join(values);
    if (op == "SequenceInsert") {
      values.insert(values.begin() + Position(2, length, length), Input(1).tensor());
    } else {
      values.erase(values.begin() + Position(1, length, length - 1));
    }
    return sequence;
  }

 private:
  Item Input(int place) const {
    return place < node_.input_size() ? importer_.Find(node_.input(place)) : Item();
  }

  Item Number(DType dtype, int64_t value) {
    return Item::Of(graph_.AddConstant(name_, InMemory(Tensor::Of({dtype, {}}, Shape{value}))));
  }

  // From the front. Without that input it is the `last` that is allowed.
  int64_t Position(int input, int64_t length, int64_t last) {
    Shape given = {last};
    if (Input(input).kind != Item::kNothing)
      given = importer_.Decide(Input(input).tensor(), "a position").ToVector<int64_t>();
    if (given.size() != 1 || given[0] < -length || given[0] > last)
      throw InputError("position {} is not in a sequence of {}", ToString(given), length);
    return given[0] < 0 ? given[0] + length : given[0];
  }

  Item Split() {
    const Term x(graph_, Input(0).tensor());
    const int64_t axis = x.Axis(IntAttribute(attributes_, "axis", 0));
    const bool given = Input(1).kind != Item::kNothing;
    const Tensor split =
        given ? importer_.Decide(Input(1).tensor(), "its split") : Scalar(DType::kInt64, 1);
    Shape sizes = split.ToVector<int64_t>();
    if (split.type().shape.empty()) {
      const int64_t size = std::min(sizes[0], kMaxElements);
      if (size < 1) throw InputError("it cannot make parts of {}", size);
      CheckNodeCount(x.Size(axis) / size);
      sizes.assign(x.Size(axis) / size, size);
      if (x.Size(axis) % size != 0) sizes.push_back(x.Size(axis) % size);
    }
    if (sizes.empty()) return {Item::kSequence};
    Item parts = {Item::kSequence, graph_.AddNode(*FindOp("Split"), name_, {x.value()},
                                                  {{"axis", axis}, {"split", sizes}})};
    for (size_t i = 0; !given && IntAttribute(attributes_, "keepdims", 1) == 0 && i < sizes.size();
         ++i)
      parts.values[i] = graph_.Apply("Squeeze", fmt::format("{}/part{}", name_, i),
                                     {parts.values[i]}, {{"axes", axis}});
    return parts;
  }

  Item Join(const std::vector<ValueId>& values) {
    if (values.empty()) throw InputError("its sequence is empty");
    const int64_t axis = IntAttribute(attributes_, "axis");
    if (IntAttribute(attributes_, "new_axis", 0) != 0)
      return Item::Of(Stacked(graph_, values, axis, name_));
    return Item::Of(graph_.Apply("Concat", name_, values, {{"axis", axis}}));
  }

  Importer& importer_;
  Graph& graph_;
  const onnx::NodeProto& node_;
  const std::string& name_;
  Attributes attributes_;
};

}  // namespace

Item AddSequenceNode(Importer& importer, const onnx::NodeProto& node, const std::string& name) {
  return SequenceNode(importer, node, name).Add();
}

ValueId Stacked(Graph& graph, const std::vector<ValueId>& tensors, int64_t axis,
                const std::string& name) {
  std::vector<ValueId> rows;
  for (const ValueId tensor : tensors)
    rows.push_back(graph.Apply("Unsqueeze", fmt::format("{}/row{}", name, rows.size()), {tensor},
                               {{"axes", axis}}));
  return graph.Apply("Concat", name, rows, {{"axis", axis}});
}

}  // namespace partita
