#include "graph/control/batch_node.h"

#include <algorithm>
#include <map>

#include "graph/define/body.h"
#include "graph/define/composition.h"
#include "tensor/error.h"

namespace partita {
namespace {

// Where the batched operands have the batch.
enum class Way : uint8_t {
  kFirst,
  kAligned,     // First, and before dimensions of size 1 up to the largest operand's number.
  kAsMatrices,  // The same, with a product's vectors as a row and a column.
  kLast,
};

Term MovedAxis(const Term& term, int64_t from, int64_t to) {
  Shape order = term.AxesFrom(0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return term.Transpose(order);
}

// The first dimension becomes the outer part of the sample's dimension `dim`.
Term MergedInto(const Term& term, int64_t dim) {
  Shape shape(term.shape().begin() + 1, term.shape().end());
  shape[dim] *= term.Size(0);
  return MovedAxis(term, 0, dim).Reshape(shape);
}

// The reverse, for a sample of this shape.
Term SplitFrom(const Term& term, int64_t dim, Shape shape, int64_t size) {
  shape.insert(shape.begin() + dim, size);
  return MovedAxis(term.Reshape(shape), dim, 0);
}

int64_t DimOf(const FactorMap& map, size_t factor) {
  return std::ranges::find(map, factor) - map.begin();
}

// ONNX's names for the attributes that count dimensions, for operands with one more in front.
Attributes Shifted(const OpDef& op, Attributes attributes, int64_t size) {
  for (const char* name : {"axis", "axes", "perm"}) {
    if (!attributes.contains(name)) continue;
    Shape axes = IntsAttribute(attributes, name);
    for (int64_t& axis : axes) axis += axis >= 0 ? 1 : 0;
    if (name == std::string_view("perm")) axes.insert(axes.begin(), 0);
    attributes[name] = name == std::string_view("axis") ? Attribute(axes[0]) : axes;
  }
  if (op.Knows("batch_dims"))
    attributes["batch_dims"] = IntAttribute(attributes, "batch_dims", 0) + 1;
  if (attributes.contains("shape")) {
    Shape shape = IntsAttribute(attributes, "shape");
    shape.insert(shape.begin(), size);
    attributes["shape"] = shape;
  }
  return attributes;
}

// A text that two nodes share if they have the same loops, apart from the factor `but` and from
// dimensions of size 1.
std::string LoopsOf(const Graph& graph, const Node& node, std::optional<size_t> but) {
  std::map<size_t, size_t> numbers;
  std::string text;
  for (size_t i = 0; i < node.inputs.size() + node.outputs.size(); ++i) {
    const bool input = i < node.inputs.size();
    const size_t place = input ? i : i - node.inputs.size();
    const FactorMap& map = (input ? node.rule.inputs : node.rule.outputs)[place];
    const Shape& shape = graph.type((input ? node.inputs : node.outputs)[place]).shape;
    for (size_t d = 0; d < map.size(); ++d) {
      const std::optional<size_t> factor = map[d];
      if (shape[d] == 1 || (factor && factor == but)) continue;
      text += fmt::format(" {}", shape[d]);
      if (!factor) continue;
      text += fmt::format(":{}:{}{}", numbers.try_emplace(*factor, numbers.size()).first->second,
                          static_cast<int>(node.rule.factors[*factor].kind),
                          node.rule.Reaches(i, d) ? "~" : "");
    }
    text += ';';
  }
  return text;
}

class NodeBatcher {
 public:
  NodeBatcher(Graph& graph, const Graph& alone, Samples inputs, int64_t size)
      : graph_(graph),
        alone_(alone),
        node_(alone.nodes[0]),
        inputs_(std::move(inputs)),
        size_(size) {}

  std::optional<Terms> Run() {
    if (OnlyReshapes()) return Terms{inputs_[0].term.Reshape(BatchedShape(0))};
    if (node_.op->index_limit != nullptr && inputs_[1].batched) {
      if (std::optional<Terms> results = InOneTable()) return results;
    }
    if (std::optional<Terms> results = WithNewLoop()) return results;
    for (size_t f = 0; f < node_.rule.factors.size(); ++f) {
      if (std::optional<Terms> results = Attempt([&] { return InLoop(f); })) return results;
    }
    // Some operators do not broadcast, as Concat does not.
    if (std::ranges::all_of(inputs_, &Sample::batched)) return std::nullopt;
    for (Sample& input : inputs_) input = {input.ForAll(size_), true};
    return WithNewLoop();
  }

 private:
  const Shape& ShapeOf(size_t output) const { return alone_.type(node_.outputs[output]).shape; }

  Shape BatchedShape(size_t output) const {
    Shape shape = ShapeOf(output);
    shape.insert(shape.begin(), size_);
    return shape;
  }

  bool OnlyReshapes() const {
    if (node_.op->view == nullptr || node_.op->identity) return false;
    const Shape& from = alone_.type(node_.inputs[0]).shape;
    return NumElements(from) == NumElements(ShapeOf(0)) &&
           IsDense(node_.op->view(DenseWindow(from), ShapeOf(0), node_.attributes).value());
  }

  // Leaves no node behind unless `write` succeeds.
  template <typename Write>
  std::optional<Terms> Attempt(Write write) {
    const size_t first = graph_.nodes.size();
    std::optional<Terms> results;
    try {
      results = write();
    } catch (const InputError&) {
      results.reset();  // The operator does not take such operands.
    }
    if (!results) graph_.nodes.resize(first);
    return results;
  }

  // The attributes have been through `infer` already, so they may have names that no user can give.
  Node AddAgain(const Terms& operands, Attributes attributes) {
    Node node = {.name = node_.name, .op = node_.op, .attributes = std::move(attributes)};
    for (const Term& operand : operands) node.inputs.push_back(operand.value());
    const Types types = TypesOf(operands);
    Signature signature = node.op->infer != nullptr && !IsWidened(*node.op, types)
                              ? node.op->infer(types, node.attributes)
                              : SignatureOf(Expand(graph_, node));
    node.rule = std::move(signature.rule);
    for (const TensorType& type : signature.outputs)
      node.outputs.push_back(graph_.AddPlaceholder(node.name, type));
    return graph_.nodes.emplace_back(std::move(node));
  }

  Term Arranged(size_t input, Way way) const {
    Term term = inputs_[input].term;
    if (way == Way::kLast) return MovedAxis(term, 0, term.dims() - 1);
    if (way == Way::kFirst) return term;
    size_t dims = way == Way::kAsMatrices ? 2 : ShapeOf(0).size();
    for (const ValueId id : node_.inputs) dims = std::max(dims, alone_.type(id).shape.size());
    if (way == Way::kAsMatrices && input == 1 && term.dims() == 2) term = term.Before(1);
    Shape shape = term.shape();
    shape.insert(shape.begin() + 1, dims + 1 - shape.size(), 1);
    return term.Reshape(shape);
  }

  std::optional<Terms> WithNewLoop() {
    for (const Way way : {Way::kFirst, Way::kAligned, Way::kAsMatrices, Way::kLast}) {
      if (way == Way::kAsMatrices && node_.op->tiling != Tiling::kProduct) continue;
      for (const bool shifted : {true, false}) {
        if (std::optional<Terms> results = Attempt([&] { return WithNewLoop(way, shifted); }))
          return results;
      }
    }
    return std::nullopt;
  }

  std::optional<Terms> WithNewLoop(Way way, bool shifted) {
    Terms operands;
    for (size_t i = 0; i < inputs_.size(); ++i)
      operands.push_back(inputs_[i].batched ? Arranged(i, way) : inputs_[i].term);
    const Node node = AddAgain(
        operands, shifted ? Shifted(*node_.op, node_.attributes, size_) : node_.attributes);
    const ShardingRule& rule = node.rule;
    const auto batch_of = [&](const FactorMap& map) {
      return way == Way::kLast ? map.back() : map.front();
    };
    const size_t first = std::ranges::find_if(inputs_, &Sample::batched) - inputs_.begin();
    if (first == inputs_.size() && rule.outputs[0].empty()) return std::nullopt;
    const std::optional<size_t> loop =
        batch_of(first < inputs_.size() ? rule.inputs[first] : rule.outputs[0]);
    if (!loop || rule.factors[*loop].kind != Factor::Kind::kParallel ||
        rule.factors[*loop].size != size_ || rule.HasReach(*loop) ||
        LoopsOf(graph_, node, loop) != LoopsOf(alone_, node_, std::nullopt))
      return std::nullopt;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const bool has_loop = std::ranges::count(rule.inputs[i], loop) > 0;
      if (inputs_[i].batched ? batch_of(rule.inputs[i]) != loop : has_loop) return std::nullopt;
    }
    Terms results;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (std::ranges::count(rule.outputs[i], loop) != 1) return std::nullopt;
      results.push_back(MovedAxis({graph_, node.outputs[i]}, DimOf(rule.outputs[i], *loop), 0)
                            .Reshape(BatchedShape(i)));
    }
    return results;
  }

  // Only a kernel that can run on tiles is known to ignore its position along a loop.
  std::optional<Terms> InLoop(size_t factor) {
    const ShardingRule& rule = node_.rule;
    if (node_.op->tiling == Tiling::kNone || rule.factors[factor].kind != Factor::Kind::kParallel ||
        rule.HasReach(factor))
      return std::nullopt;
    Terms operands;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Term& term = inputs_[i].term;
      const int64_t dim = DimOf(rule.inputs[i], factor);
      const bool has_loop = dim < std::ssize(rule.inputs[i]);
      if (has_loop != inputs_[i].batched ||
          (has_loop && term.Size(dim + 1) != rule.factors[factor].size))
        return std::nullopt;
      operands.push_back(has_loop ? MergedInto(term, dim) : term);
    }
    const Node node = AddAgain(operands, node_.attributes);
    if (node.rule.inputs != rule.inputs || node.rule.outputs != rule.outputs) return std::nullopt;
    return Terms{
        SplitFrom({graph_, node.outputs[0]}, DimOf(rule.outputs[0], factor), ShapeOf(0), size_)};
  }

  // Where each sample has indices of its own into a table of its own, the tables are joined, and
  // the indices made to say which one they mean.
  std::optional<Terms> InOneTable() {
    const Term indices = inputs_[1].term.Cast(DType::kInt64);
    if (node_.op->patches && !node_.attributes.contains("axis")) {
      Shape column = indices.shape();
      column.back() = 1;
      const Term addresses = Concat({indices.Positions(0).Expand(column), indices}, -1);
      const Terms operands = {inputs_[0].ForAll(size_), addresses, inputs_[2].ForAll(size_)};
      return Terms{{graph_, AddAgain(operands, node_.attributes).outputs[0]}};
    }
    const bool sums = node_.op->name == "SumAt";
    if (!sums && (node_.op->looks_up_rows == nullptr || !inputs_[0].batched)) return std::nullopt;
    const int64_t axis = IntAttribute(node_.attributes, "axis", 0);
    const int64_t rows = node_.op->index_limit(alone_.types(node_.inputs), node_.attributes);
    const auto count = static_cast<double>(rows);
    const Term within = Where(Less(indices, 0.0), indices + count, indices);
    const Term valid = Binary("And", Less(-1.0, within), Less(within, count));
    const Term joined =
        Where(valid, within + (indices.Positions(0) * count), count * static_cast<double>(size_));
    if (!sums)
      return Terms{MovedAxis(
          Apply("Gather", {MergedInto(inputs_[0].term, axis), joined}, {{"axis", axis}}), axis, 0)};
    const Term tables = Apply("SumAt", {MovedAxis(inputs_[0].ForAll(size_), 0, axis), joined},
                              {{"axis", axis}, {"size", rows * size_}});
    return Terms{SplitFrom(tables, axis, ShapeOf(0), size_)};
  }

  Graph& graph_;
  const Graph& alone_;
  const Node& node_;
  Samples inputs_;
  int64_t size_;
};

}  // namespace

std::optional<Terms> BatchedByRule(Graph& graph, const Graph& alone, const Samples& inputs,
                                   int64_t size) {
  return NodeBatcher(graph, alone, inputs, size).Run();
}

}  // namespace partita
