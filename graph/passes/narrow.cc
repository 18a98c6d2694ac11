#include "graph/passes/narrow.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace partita {
namespace {

// Beyond this depth a sum of products of bytes could wrap, which one of floats would not.
constexpr int64_t kDeepestExactSum = 1 << 15;

// How a product's operand follows from narrow elements.
struct Widening {
  ValueId narrow = 0;
  std::optional<ValueId> zero;
  std::optional<ValueId> scale;
  std::optional<size_t> transpose;  // The node that turns the matrix at the end.
  std::vector<size_t> nodes;        // The others on the way.
};

class Narrowing {
 public:
  explicit Narrowing(Graph& graph) : graph_(graph), makers_(graph.values.size()) {}

  void Run() && {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      const bool product = node.op->name == "MatMul" || node.op->name == "Conv";
      if (product && !node.differentiated && !node.lead) Narrow(node);
      for (const ValueId output : node.outputs) makers_[output] = graph_.nodes.size();
      graph_.nodes.push_back(std::move(node));
    }
  }

 private:
  const Shape& ShapeOf(ValueId value) const { return graph_.type(value).shape; }
  bool IsBytes(ValueId value) const {
    return IsInteger(graph_.type(value).dtype) && SizeOf(graph_.type(value).dtype) == 1;
  }

  bool IsWeight(ValueId value) const {
    if (!makers_[value]) return graph_.values[value].constant || graph_.values[value].steady;
    const Node& maker = graph_.nodes[*makers_[value]];
    return maker.op->view != nullptr && IsWeight(maker.inputs[0]);
  }

  // If an operator of this name makes `value`, notes it, and moves on to its first input.
  const Node* StepBack(ValueId& value, std::string_view op, Widening& way) const {
    if (!makers_[value] || graph_.nodes[*makers_[value]].op->name != op) return nullptr;
    const Node& maker = graph_.nodes[way.nodes.emplace_back(*makers_[value])];
    value = maker.inputs[0];
    return &maker;
  }

  // Whether a zero point or a scale is the same throughout, or varies only along `axis`.
  bool Fits(const std::optional<ValueId>& parameter, const Shape& shape,
            std::optional<size_t> axis) const {
    if (!parameter || NumElements(ShapeOf(*parameter)) == 1) return true;
    const Shape& own = ShapeOf(*parameter);
    return axis && shape.size() - *axis <= own.size() &&
           own[own.size() - (shape.size() - *axis)] == NumElements(own);
  }

  // A pin that the user has put on a node keeps it. One that it has from the same operator as the
  // product does not.
  static bool MayBypass(const Node& node, const Node& product) {
    return !node.pin ||
           (!node.pin->entry && product.pin && !product.pin->entry && !product.part_of.empty() &&
            !node.part_of.empty() && node.part_of[0] == product.part_of[0]);
  }

  // `axis` is that of the operand along which its zero points and scales may vary.
  std::optional<Widening> Trace(const Node& product, size_t input,
                                std::optional<size_t> axis) const {
    Widening way = {product.inputs[input]};
    ValueId& value = way.narrow;
    if (const Node* turn =
            ShapeOf(value).size() == 2 ? StepBack(value, "Transpose", way) : nullptr) {
      if (IntsAttribute(turn->attributes, "perm") != Shape{1, 0}) return std::nullopt;
      way.transpose = std::exchange(way.nodes, {})[0];
      if (axis) axis = 1 - *axis;
    }
    const Shape& shape = ShapeOf(value);
    if (const Node* scaling = StepBack(value, "Mul", way)) way.scale = scaling->inputs[1];
    if (const Node* centring = StepBack(value, "Sub", way)) {
      ValueId zero = centring->inputs[1];
      if (NumElements(ShapeOf(zero)) == 1) StepBack(zero, "Unsqueeze", way);
      if (StepBack(zero, "Cast", way) == nullptr) return std::nullopt;
      way.zero = zero;
    }
    const auto bypassable = [&](size_t n) { return MayBypass(graph_.nodes[n], product); };
    const bool sound = StepBack(value, "Cast", way) != nullptr && ShapeOf(value) == shape &&
                       (!way.zero || graph_.type(*way.zero).dtype == graph_.type(value).dtype) &&
                       Fits(way.zero, shape, axis) && Fits(way.scale, shape, axis) &&
                       std::ranges::all_of(way.nodes, bypassable);
    return sound ? std::optional(way) : std::nullopt;
  }

  // The narrow value, shaped as the operand was.
  ValueId Bypass(const Widening& way) {
    for (const size_t n : way.nodes) graph_.nodes[n].pin.reset();
    if (!way.transpose) return way.narrow;
    Node turn = graph_.nodes[*way.transpose];
    graph_.nodes[*way.transpose].pin.reset();
    if (graph_.values[way.narrow].constant && turn.pin && !turn.pin->entry) turn.pin.reset();
    Value turned = graph_.values[turn.outputs[0]];
    turned.type.dtype = graph_.type(way.narrow).dtype;
    turn.inputs = {way.narrow};
    turn.outputs = {graph_.values.size()};
    graph_.values.push_back(std::move(turned));
    return graph_.nodes.emplace_back(std::move(turn)).outputs[0];
  }

  ValueId Or(const std::optional<ValueId>& given, const Node& product, DType dtype, double value) {
    return given ? *given
                 : graph_.AddConstant(product.name + "/constant", InMemory(Scalar(dtype, value)));
  }

  void Quantize(Node& product, const std::optional<Widening>& a, const Widening& b) {
    const bool scales = IsFloat(graph_.type(product.outputs[0]).dtype);
    const Widening left = a.value_or(Widening{product.inputs[0]});
    product.inputs = {Bypass(left), Bypass(b),
                      Or(left.zero, product, a ? graph_.type(left.narrow).dtype : DType::kUInt8, 0),
                      Or(b.zero, product, graph_.type(b.narrow).dtype, 0)};
    for (const Widening* way : {&left, &b}) {
      if (scales) product.inputs.push_back(Or(way->scale, product, DType::kFloat32, 1));
    }
    product.part_of.push_back(product.op->name);
    product.op = FindOp(product.op->name == "Conv" ? "QuantizedConv" : "QuantizedMatMul");
    product.rule = product.op->infer(graph_.types(product.inputs), product.attributes).rule;
    product.named_inputs = 2;
  }

  void Narrow(Node& product) {
    const DType dtype = graph_.type(product.outputs[0]).dtype;
    const Shape shape = ShapeOf(product.inputs[1]);
    const bool conv = product.op->name == "Conv";
    if (shape.size() < 2 || (dtype != DType::kFloat32 && dtype != DType::kInt32)) return;
    const std::optional<Widening> b = Trace(product, 1, conv ? 0 : shape.size() - 1);
    if (!b) return;
    const bool weight =
        dtype == DType::kFloat32 && IsWeight(b->narrow) && (conv || shape.size() == 2);
    if (weight && IsHalf(graph_.type(b->narrow).dtype) && !b->zero && !b->scale)
      product.inputs[1] = Bypass(*b);
    if (!IsBytes(b->narrow)) return;
    std::optional<Widening> a = Trace(product, 0, std::nullopt);
    const int64_t depth =
        conv ? NumElements({shape.begin() + 1, shape.end()}) : shape[shape.size() - 2];
    const bool exact =
        a && (dtype == DType::kInt32 ? !a->scale && !b->scale : depth <= kDeepestExactSum);
    if (!exact || !IsBytes(a->narrow)) a.reset();
    if (a || (weight && !conv)) Quantize(product, a, *b);
  }

  Graph& graph_;
  std::vector<std::optional<size_t>> makers_;
};

}  // namespace

void NarrowProducts(Graph& graph) { Narrowing(graph).Run(); }

}  // namespace partita
