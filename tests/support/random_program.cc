#include "tests/support/random_program.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <string>

#include "engine/random.h"
#include "graph/define/signatures.h"
#include "launch/host/host.h"

namespace partita {
namespace {

std::vector<int64_t> PrimeFactors(int64_t n) {
  std::vector<int64_t> primes;
  for (int64_t p = 2; n > 1; ++p) {
    for (; n % p == 0; n /= p) primes.push_back(p);
  }
  return primes;
}

class GraphMaker {
 public:
  GraphMaker(Dice& dice, int64_t scale)
      : dice_(dice),
        scale_(scale),
        dtype_(dice.Pick<DType>({DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64})) {
  }

  Graph Make(int nodes) && {
    Shape shape;
    for (int64_t d = dice_.Roll(1, 3); d > 0; --d) shape.push_back(Size());
    pool_ = {graph_.AddInput("x", {dtype_, shape})};
    while (std::ssize(graph_.nodes) < nodes) {
      const ValueId result = Step(dice_.OneIn(3) ? dice_.Pick(pool_) : pool_.back());
      const Shape& made = graph_.type(result).shape;
      if (made.size() <= 4 && NumElements(made) <= 3000 * scale_ * scale_) pool_.push_back(result);
    }
    std::set<ValueId> read;
    for (const Node& node : graph_.nodes) read.insert(node.inputs.begin(), node.inputs.end());
    for (const Node& node : graph_.nodes) {
      const ValueId value = node.outputs[0];
      if (!read.contains(value) || dice_.OneIn(6)) graph_.AddOutput(node.name, value);
    }
    return std::move(graph_);
  }

 private:
  int64_t Size() {
    if (dice_.OneIn(60)) return 0;
    return dice_.OneIn(12) ? 1 : scale_ * dice_.Pick<int64_t>({2, 3, 4, 5, 6, 7, 8, 12, 16});
  }

  ValueId Apply(const char* op, const std::vector<ValueId>& inputs,
                const Attributes& attributes = {}) {
    return graph_.Apply(op, fmt::format("n{}", graph_.nodes.size()), inputs, attributes);
  }

  ValueId Operand(const Shape& shape) {
    const TensorType type = {dtype_, shape};
    for (const ValueId value : pool_) {
      if (graph_.type(value) == type && dice_.OneIn(2)) return value;
    }
    const std::string name = fmt::format("v{}", graph_.values.size());
    if (dice_.OneIn(2)) return graph_.AddInput(name, type);
    const Tensor values(type);
    RandomFeed(type, name)(WholeBox(shape), values.view());
    return graph_.AddConstant(name, InMemory(values));
  }

  Shape Broadcastable(Shape shape) {
    if (dice_.OneIn(2)) return shape;
    shape.erase(shape.begin(), shape.begin() + dice_.Roll(0, std::ssize(shape)));
    for (int64_t& size : shape) size = dice_.OneIn(3) ? 1 : size;
    return shape;
  }

  ValueId Reshape(ValueId x, const Shape& shape) {
    if (NumElements(shape) == 0) return Apply("Identity", {x});
    Shape target = {1};
    for (const int64_t size : shape) {
      std::vector<int64_t> primes = PrimeFactors(size);
      dice_.Shuffle(primes);
      for (const int64_t prime : primes) {
        if (dice_.OneIn(2) && target.size() < 4) target.push_back(1);
        target.back() *= prime;
      }
    }
    return Apply("Reshape", {x}, {{"shape", target}});
  }

  ValueId Product(ValueId x, const Shape& shape) {
    const int64_t n = Size();
    if (shape.size() == 2 && dice_.OneIn(2)) {
      return Apply("Gemm", {x, Operand({n, shape[1]}), Operand(Broadcastable({shape[0], n}))},
                   {{"transB", 1}, {"beta", 2.0}});
    }
    if (dice_.OneIn(6)) return Apply("MatMul", {x, Operand({shape.back()})});
    Shape other =
        Broadcastable({shape.begin(), shape.end() - std::min<int64_t>(std::ssize(shape), 2)});
    other.insert(other.end(), {shape.back(), n});
    return Apply("MatMul", {x, Operand(other)});
  }

  // Operators that read an element's neighbours along an axis, which is not empty.
  ValueId AmongNeighbours(ValueId x, const Shape& shape, int64_t axis) {
    const int64_t size = shape[axis];
    switch (dice_.Roll(0, 4)) {
      case 4: {
        std::vector<ValueId> parts;
        for (int64_t count = dice_.Roll(2, 3); count > 0; --count) {
          const int64_t start = dice_.Roll(0, size - 1);
          parts.push_back(Apply("Slice", {x},
                                {{"axes", Shape{axis}},
                                 {"starts", Shape{start}},
                                 {"ends", Shape{dice_.Roll(start, size)}}}));
        }
        return Apply("Concat", parts, {{"axis", axis}});
      }
      case 0:
        return Apply(
            "CumSum", {x},
            {{"axis", axis}, {"reverse", dice_.Roll(0, 1)}, {"exclusive", dice_.Roll(0, 1)}});
      case 1:
        return Apply("TopK", {x}, {{"axis", axis}, {"k", dice_.Roll(1, size)}});
      case 2:
        if (IsFloat(dtype_) && shape.size() == 3 && NumElements(shape) > 0) {
          return Apply(dice_.Pick<const char*>({"Conv", "ConvTranspose"}),
                       {x, Operand({shape[1], shape[1], dice_.Roll(1, 4)})},
                       {{"strides", Shape{dice_.Roll(1, 3)}}, {"auto_pad", "SAME_UPPER"}});
        }
        [[fallthrough]];
      default:
        return Apply("Pad", {x},
                     {{"axes", Shape{axis}},
                      {"pads", Shape{dice_.Roll(0, size - 1), dice_.Roll(0, size - 1)}},
                      {"mode", dice_.Pick<std::string>({"constant", "reflect", "edge", "wrap"})}});
    }
  }

  ValueId AlongAxis(ValueId x, Shape shape) {
    const int64_t axis = dice_.Roll(0, std::ssize(shape) - 1);
    const int64_t size = shape[axis];
    if (size > 0 && dice_.OneIn(4)) return AmongNeighbours(x, shape, axis);
    switch (dice_.Roll(0, 5)) {
      case 0:
        if (IsFloat(dtype_)) return Apply("Softmax", {x}, {{"axis", axis}});
        [[fallthrough]];
      case 1:
        if (size == 0) return Apply("ReduceSum", {x}, {{"axes", Shape{axis}}});
        return Apply(dice_.Pick<const char*>({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}),
                     {x}, {{"axes", Shape{axis}}, {"keepdims", dice_.Roll(0, 1)}});
      case 2:
        shape[axis] = Size();
        return Apply("Concat", {x, Operand(shape)}, {{"axis", axis}});
      case 3: {
        const int64_t step = dice_.Pick<int64_t>({1, 1, 2, -1});
        const int64_t start = step > 0 ? dice_.Roll(0, size / 2) : -1;
        return Apply("Slice", {x},
                     {{"axes", Shape{axis}},
                      {"starts", Shape{start}},
                      {"ends", Shape{step * 9999}},
                      {"steps", Shape{step}}});
      }
      case 4:
        if (size > 0) {
          const std::string name = fmt::format("i{}", graph_.values.size());
          return Apply("Gather", {x, graph_.AddInput(name, {DType::kInt64, {Size()}})},
                       {{"axis", axis}});
        }
        [[fallthrough]];
      default:
        return Apply("Unsqueeze", {x}, {{"axes", Shape{axis}}});
    }
  }

  ValueId Step(ValueId x) {
    const Shape shape = graph_.type(x).shape;
    switch (dice_.Roll(0, shape.empty() ? 5 : 11)) {
      case 0:
      case 1:
        return Apply(dice_.Pick<const char*>({"Add", "Sub", "Mul"}),
                     {x, Operand(Broadcastable(shape))});
      case 2:
        return Apply(dice_.Pick<const char*>({"Relu", "Identity", "Squeeze"}), {x});
      case 3:
        return Apply("ReduceSum", {x}, {{"noop_with_empty_axes", dice_.OneIn(3) ? 0 : 1}});
      case 4:
        return Reshape(x, shape);
      case 5:
      case 6: {
        Shape perm = AllAxes(shape.size());
        dice_.Shuffle(perm);
        return Apply("Transpose", {x}, {{"perm", perm}});
      }
      case 7:
      case 8:
        return Product(x, shape);
      default:
        return AlongAxis(x, shape);
    }
  }

  Dice& dice_;
  int64_t scale_;
  DType dtype_;
  Graph graph_;
  std::vector<ValueId> pool_;
};

// Gives each axis of `matrix` to one of the `open` places, or to none.
std::vector<DimStrategy> Deal(Dice& dice, const Strategy& strategy, const Shape& matrix,
                              const std::vector<size_t>& open, size_t places) {
  std::vector<DimStrategy> dims(places);
  std::vector<int64_t> order = AllAxes(matrix.size());
  dice.Shuffle(order);
  for (const int64_t axis : order) {
    if (open.empty() || dice.OneIn(5)) continue;
    DimStrategy& dim = dims[dice.Pick(open)];
    if (strategy.alias_name.empty()) {
      dim.pieces *= matrix[axis];
    } else {
      dim.axes.push_back(strategy.alias_name[axis]);
    }
  }
  return dims;
}

Strategy RandomStrategy(Dice& dice, const Graph& graph, const Node& node, int ranks) {
  Shape matrix = PrimeFactors(ranks);
  dice.Shuffle(matrix);
  Strategy strategy;
  if (dice.OneIn(2)) {
    strategy.device_matrix = matrix;
    for (size_t i = 0; i < matrix.size(); ++i) strategy.alias_name.push_back(fmt::format("a{}", i));
  }
  std::vector<size_t> open;
  for (size_t f = 0; f < node.rule.factors.size(); ++f) {
    if (node.rule.factors[f].cuttable() || node.rule.factors[f].size != 1) open.push_back(f);
  }
  const auto factors = Deal(dice, strategy, matrix, open, node.rule.factors.size());
  const bool units = dice.OneIn(5);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    std::vector<DimStrategy>& dims = strategy.inputs.emplace_back();
    for (const auto f : node.rule.inputs[i]) dims.push_back(f ? factors[*f] : DimStrategy());
    if (!units) continue;
    const Shape loops = node.rule.LoopSizes(i, graph.type(node.inputs[i]).shape);
    for (int64_t& size : strategy.units.emplace_back(loops)) {
      size = std::gcd(size, dice.Roll(1, 4));
    }
  }
  if (dice.OneIn(4)) {
    std::vector<size_t> dims(graph.type(node.outputs[0]).shape.size());
    std::iota(dims.begin(), dims.end(), 0);
    strategy.outputs.assign(node.outputs.size(), Deal(dice, strategy, matrix, dims, dims.size()));
  }
  return strategy;
}

}  // namespace

int SeedCount(int usual) {
  return static_cast<int>(usual *
                          std::stod(EnvironmentVariable("PARTITA_TEST_SCALE").value_or("1")));
}

Graph RandomGraph(Dice& dice, int nodes, int64_t scale) {
  return GraphMaker(dice, scale).Make(nodes);
}

std::vector<StrategyEntry> RandomStrategies(Dice& dice, const Graph& graph, int ranks,
                                            int unpinned) {
  std::vector<StrategyEntry> entries;
  for (const Node& node : graph.nodes) {
    if (!dice.OneIn(unpinned))
      entries.push_back({node.name, RandomStrategy(dice, graph, node, ranks)});
  }
  return entries;
}

}  // namespace partita
