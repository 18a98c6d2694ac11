#include "formats/onnx/loop.h"

#include <algorithm>

#include "formats/onnx/node_proto.h"
#include "formats/onnx/sequences.h"
#include "formats/onnx/sketches.h"
#include "formats/onnx/tensor_proto.h"

namespace partita {
namespace {

constexpr int64_t kMostUnrolledTurns = 10'000;
// Room for the results of turns that may never be made.
constexpr int64_t kMostSpareBytes = int64_t{256} << 20;

class LoopImport {
 public:
  LoopImport(Importer& importer, const onnx::NodeProto& node, const std::string& name)
      : importer_(importer),
        graph_(importer.graph()),
        body_(GraphAttribute(node, "body")),
        name_(name) {
    for (int i = 2; i < node.input_size(); ++i) states_.push_back(importer.Find(node.input(i)));
    stacks_ = body_.output_size() - 1 - std::ssize(states_);
    if (stacks_ < 0 || body_.input_size() != std::ssize(states_) + 2)
      throw InputError("its body's {} inputs and {} outputs do not fit {} states",
                       body_.input_size(), body_.output_size(), states_.size());
    const auto scalar = [&](int input, DType dtype, int64_t otherwise, const std::string& label) {
      if (input >= node.input_size() || node.input(input).empty()) return Number(dtype, otherwise);
      return AsScalar(graph_, importer.Find(node.input(input)).tensor(), dtype, name + label);
    };
    limit_ = scalar(0, DType::kInt64, INT64_MAX, "/limit");
    going_ = scalar(1, DType::kBool, 1, "/condition");
  }

  Items Add() {
    if (stacks_ > 0 || IsConstant(limit_))
      most_ = std::max<int64_t>(Known(limit_, "its number of turns"), 0);
    Items results;
    if (importer_.TryBody([&] { results = AddOnce(); })) return Unrolled();
    if (!made_) return results;
    // Its stacks have room for the most turns, and are cut down to those that it has made.
    const int64_t turns = Known(*made_, "the length of its results", results);
    for (size_t i = states_.size(); i < results.size(); ++i) {
      results[i] = Item::Of(graph_.Apply("Slice", fmt::format("{}/output{}", name_, i),
                                         {results[i].tensor()}, {{"starts", 0}, {"ends", turns}}));
    }
    return results;
  }

 private:
  ValueId Number(DType dtype, int64_t value, int input = -1) {
    // A body may declare its counter and its condition with one dimension.
    const bool row = input >= 0 && body_.input(input).type().tensor_type().shape().dim_size() == 1;
    return graph_.AddConstant(name_ + "/constant",
                              InMemory(Tensor::Of({dtype, Shape(row ? 1 : 0, 1)}, Shape{value})));
  }

  bool IsConstant(ValueId value) const { return AncestryOf(graph_, value).roots.empty(); }

  int64_t Known(ValueId value, std::string_view what, const Items& holds = {}) {
    const Shape numbers = importer_.Decide(value, what, holds).ToVector<int64_t>();
    if (numbers.size() != 1) throw InputError("{} has {} elements", what, numbers.size());
    return numbers[0];
  }

  bool IsAlwaysTrue(ValueId value) {
    return IsConstant(value) && Known(value, "its condition") != 0;
  }

  // The condition, the states and the results to stack. While the body runs, the condition is true.
  Items AddTurn(ValueId index, const Items& states, const std::string& scope, const Items& holds) {
    Items arguments = {Item::Of(index), Item::Of(Number(DType::kBool, 1, 1))};
    arguments.insert(arguments.end(), states.begin(), states.end());
    return importer_.AddGraph(body_, scope, arguments, holds);
  }

  // The body takes the counter and the states, and gives the next ones, the stacked results and the
  // condition.
  Items AddOnce() {
    std::vector<ValueId> firsts = ValuesOf(states_);
    std::vector<ValueId> arguments;
    for (const ValueId first : firsts)
      arguments.push_back(graph_.AddPlaceholder(name_ + "/state", graph_.type(first)));
    const Items states = WithValues(states_, arguments);
    const Term counter(graph_, graph_.AddPlaceholder(name_ + "/turn", {DType::kInt64, {}}));
    Sketch sketch = {graph_.nodes.size(), arguments};
    const Items outputs =
        AddTurn(counter.Reshape(Shape(graph_.type(Number(DType::kInt64, 0, 0)).shape)).value(),
                states, name_ + '/', {});
    const Items next(outputs.begin() + 1, outputs.end() - stacks_);
    if (!HaveSameForm(graph_, states, next)) throw UnknownInBody("its states change their shapes");
    const bool counted = most_ && IsAlwaysTrue(going_) && IsAlwaysTrue(outputs[0].tensor());
    sketch.arguments.push_back(counter.value());
    firsts.push_back(Number(DType::kInt64, 0));
    sketch.results = ValuesOf(next);
    sketch.results.push_back((counter + 1.0).value());
    for (const Item& result : std::span(outputs).last(stacks_))
      sketch.results.push_back(result.tensor());
    if (!counted)
      sketch.results.push_back(AsScalar(graph_, outputs[0].tensor(), DType::kBool, "going"));
    const auto [bodies, captured] = ExtractInside(graph_, name_, {sketch});
    const std::vector<ValueId> lasts =
        counted ? AddScan(bodies[0], firsts, captured) : AddWhile(*bodies[0], firsts, captured);
    Items results = WithValues(states_, lasts);
    for (int64_t i = 0; i < stacks_; ++i) results.push_back(Item::Of(lasts[firsts.size() + i]));
    if (!counted && stacks_ > 0) made_ = lasts[firsts.size() - 1];
    return results;
  }

  std::vector<ValueId> AddScan(const Body& body, std::vector<ValueId> operands,
                               const std::vector<ValueId>& captured) {
    const int64_t states = std::ssize(operands);
    operands.insert(operands.end(), captured.begin(), captured.end());
    return graph_.AddNode(
        OpNamed("Scan"), name_, operands,
        {{"body", body}, {"states", states}, {"sliced", 0}, {"turns", most_.value()}});
  }

  // Its states are the body's, the stacks and the condition. Its last operand is the limit.
  std::vector<ValueId> AddWhile(const Graph& body, std::vector<ValueId> operands,
                                const std::vector<ValueId>& captured) {
    const size_t own = operands.size();
    const Types results = TypesGivenBy(body);
    for (TensorType stack : std::span(results).subspan(own, stacks_)) {
      if (most_.value() > kMostSpareBytes / std::max<int64_t>(stack.bytes(), 1))
        throw UnknownInBody("its results have no bound");
      stack.shape.insert(stack.shape.begin(), most_.value());
      operands.push_back(graph_.Apply("Expand", fmt::format("{}/room{}", name_, operands.size()),
                                      {Number(stack.dtype, 0)}, {{"shape", stack.shape}}));
    }
    operands.push_back(going_);
    const size_t states = operands.size();
    operands.insert(operands.end(), captured.begin(), captured.end());
    operands.push_back(limit_);
    const Body test = WriteBody(graph_.types(operands), [&](Graph& /*graph*/, const Terms& in) {
      return Terms{Binary("And", in[states - 1], Less(in[own - 1], in.back()))};
    });
    const Body turn = WriteBody(graph_.types(operands), [&](Graph& graph, const Terms& in) {
      Terms next =
          Inline(graph, body, Joined({Part(in, 0, own), Part(in, states, captured.size())}));
      for (size_t i = own; i + 1 < states; ++i)
        next[i] = Apply("PutAt", {in[i], in[own - 1].Reshape({1}), next[i]});
      return next;
    });
    return graph_.AddNode(
        OpNamed("While"), name_, operands,
        {{"cond", test}, {"body", turn}, {"states", static_cast<int64_t>(states)}});
  }

  Items Unrolled() {
    const int64_t most = Known(limit_, "its number of turns");
    Items all = states_;
    all.resize(states_.size() + stacks_, {Item::kSequence});
    ValueId going = going_;
    for (int64_t turn = 0; turn < most && Known(going, "its condition", all) != 0; ++turn) {
      if (turn == kMostUnrolledTurns)
        throw InputError("a loop whose shapes change from turn to turn makes at most {} turns",
                         kMostUnrolledTurns);
      const Items outputs =
          AddTurn(Number(DType::kInt64, turn, 0), {all.begin(), all.end() - stacks_},
                  fmt::format("{}/{}/", name_, turn), {all.end() - stacks_, all.end()});
      going = outputs[0].tensor();
      std::copy_n(outputs.begin() + 1, states_.size(), all.begin());
      for (size_t i = states_.size(); i < all.size(); ++i)
        all[i].values.push_back(outputs[i + 1].tensor());
    }
    for (size_t i = states_.size(); i < all.size(); ++i)
      all[i] = Item::Of(all[i].values.empty() ? NoResults(static_cast<int>(i) + 1)
                                              : Stacked(graph_, all[i].values, 0,
                                                        fmt::format("{}/output{}", name_, i)));
    return all;
  }

  // Without a turn, only the body's declaration says what it would have stacked.
  ValueId NoResults(int output) {
    const onnx::TypeProto::Tensor& declared = body_.output(output).type().tensor_type();
    TensorType type = {ImportDType(declared.elem_type()), {0}};
    for (const auto& dim : declared.shape().dim())
      type.shape.push_back(std::max<int64_t>(dim.dim_value(), 0));
    CheckShape(type.shape);
    return graph_.AddConstant(name_ + "/none", InMemory(Tensor(type)));
  }

  Importer& importer_;
  Graph& graph_;
  const onnx::GraphProto& body_;
  const std::string& name_;
  Items states_;
  int64_t stacks_ = 0;
  ValueId limit_ = 0;
  ValueId going_ = 0;
  std::optional<int64_t> most_;  // The limit, if it is known.
  std::optional<ValueId> made_;  // The number of turns, if the stacks may be longer.
};

}  // namespace

Items AddLoop(Importer& importer, const onnx::NodeProto& node, const std::string& name) {
  return LoopImport(importer, node, name).Add();
}

}  // namespace partita
