// Every operator's gradient against finite differences in float64, whole and with each factor cut.
#include "graph/passes/gradient.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "engine/random.h"
#include "graph/define/signatures.h"
#include "proto/json.h"
#include "tensor/hash.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

using Doubles = std::vector<double>;

Tensor Drawn(const TensorType& type, const std::string& seed, double low = -1) {
  Tensor tensor(type);
  UniformFeed(type, Hash(seed), low, low + 2)(WholeBox(type.shape), tensor.view());
  return tensor;
}

// Adds outputs for the gradient of the sum of squares, or of a weighted sum, of all float outputs.
Graph Differentiated(Graph graph, bool squares = false) {
  std::vector<ValueId> losses;
  for (const GraphOutput& output : std::exchange(graph.outputs, {})) {
    const TensorType type = graph.type(output.value);
    if (!IsFloat(type.dtype)) continue;
    const std::string name = fmt::format("loss{}", graph.nodes.size());
    const ValueId weights =
        squares ? output.value : graph.AddConstant(name + "/w", InMemory(Drawn(type, output.name)));
    losses.push_back(graph.Apply("Mul", name, {output.value, weights}));
  }
  std::vector<ValueId> sources;
  for (const GraphInput& input : graph.inputs) {
    if (IsFloat(graph.type(input.value).dtype)) sources.push_back(input.value);
  }
  for (const ValueId gradient :
       RequestGradients(graph, fmt::format("grad{}", graph.nodes.size()), losses, sources, 0))
    graph.AddOutput(fmt::format("d{}", graph.outputs.size()), gradient);
  return graph;
}

double WeightedSum(const Graph& graph, const pb::Plan& plan, const Inputs& inputs) {
  double sum = 0;
  const std::vector<Tensor> outputs = Execute(plan, inputs).outputs;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!IsFloat(outputs[i].type().dtype)) continue;
    const Doubles y = outputs[i].ToVector<double>();
    const Doubles weights = Drawn(outputs[i].type(), graph.outputs[i].name).ToVector<double>();
    sum += std::inner_product(y.begin(), y.end(), weights.begin(), 0.0);
  }
  return sum;
}

// Of mixed sign if the graph takes such values, and else from 1.1 on.
Inputs InDomain(const Graph& graph, const pb::Plan& plan, const Inputs& given) {
  Inputs inputs;
  for (const double low : {-1.0, 1.1}) {
    inputs = given;
    for (const GraphInput& input : graph.inputs) {
      const Value& value = graph.values[input.value];
      if (IsFloat(value.type.dtype)) inputs.emplace(value.name, Drawn(value.type, value.name, low));
    }
    if (std::isfinite(WeightedSum(graph, plan, inputs))) break;
  }
  return inputs;
}

// For each input, at each element or, in a run with fewer seeds, at as many fewer.
using Slopes = std::vector<std::vector<std::optional<double>>>;

Slopes FiniteDifferences(const Graph& graph, const pb::Plan& plan, const Inputs& inputs) {
  constexpr double kStep = 1e-6;
  const int stride = std::max(110 / std::max(SeedCount(100), 1), 1);
  Slopes gradients;
  for (const GraphInput& input : graph.inputs) {
    if (!IsFloat(graph.type(input.value).dtype)) continue;
    gradients.emplace_back();
    for (double& x : inputs.at(graph.values[input.value].name).elements<double>()) {
      std::optional<double>& slope = gradients.back().emplace_back();
      if ((gradients.back().size() - 1) % stride != 0) continue;
      const double kept = std::exchange(x, x + kStep);
      const double above = WeightedSum(graph, plan, inputs);
      x = kept - kStep;
      slope = (above - WeightedSum(graph, plan, inputs)) / (2 * kStep);
      x = kept;
    }
  }
  return gradients;
}

void ExpectGradients(const pb::Plan& plan, const Inputs& inputs, const Slopes& expected) {
  const std::vector<Tensor> gradients = Execute(plan, inputs).outputs;
  ASSERT_EQ(gradients.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    const Doubles actual = gradients[i].ToVector<double>();
    ASSERT_EQ(actual.size(), expected[i].size());
    for (size_t e = 0; e < actual.size(); ++e) {
      if (!expected[i][e]) continue;
      ASSERT_NEAR(actual[e], *expected[i][e], 1e-6 * (1 + std::abs(actual[e])))
          << "input " << i << " at " << e;
    }
  }
}

void CheckWithEachFactorCut(const Graph& graph, Inputs given = {}) {
  const pb::Plan forward = PlanOf(graph, {.mode = Mode::kStandAlone});
  given = InDomain(graph, forward, given);
  const Slopes expected = FiniteDifferences(graph, forward, given);
  const Graph backward = Differentiated(graph);
  ExpectGradients(PlanOf(backward, {.mode = Mode::kStandAlone}), given, expected);
  ExpectGradients(PlanOf(backward, {.ranks = 4}), given, expected);
  for (const Node& node : graph.nodes) {
    for (size_t f = 0; f < node.rule.factors.size() && !IsGradientRequest(node); ++f) {
      const auto size = static_cast<int>(node.rule.factors[f].size);
      for (const int ranks : {2, size + 1}) {
        if (size == 1) continue;
        SCOPED_TRACE(fmt::format("factor {} of {} in {} pieces", f, node.name, ranks));
        ExpectGradients(PlanOf(backward, ranks, {CutFactor(node, f, ranks)}), given, expected);
      }
    }
  }
}

Graph InFloat64(const OpDef& op, Example call) {
  for (TensorType& input : call.inputs) {
    if (IsFloat(input.dtype)) input.dtype = DType::kFloat64;
  }
  if (op.Knows("stash_type")) call.attributes["stash_type"] = static_cast<int64_t>(DType::kFloat64);
  return SingleNodeGraph(op, call);
}

bool RoundsOrNeedsFloat32(const OpDef& op) {
  const auto is_quantized = [](DType dtype) { return IsInteger(dtype) && SizeOf(dtype) == 1; };
  const std::set<std::string_view> of_caches_and_experts = {
      "FilledAttention", "com.microsoft.GroupQueryAttention",
      "Rotate",          "StoreInCache",
      "MergeAttention",  "ExpertMatMul"};
  return of_caches_and_experts.contains(op.name) ||
         op.name.find("uantizeLinear") != std::string::npos ||
         std::ranges::any_of(op.example.inputs, is_quantized, &TensorType::dtype);
}

TEST(Gradient, OfEveryOperatorsExampleMatchesFiniteDifferences) {
  int checked = 0;
  for (const OpDef& op : AllOps()) {
    if (op.foreign || std::ranges::none_of(op.example.inputs, IsFloat, &TensorType::dtype))
      continue;
    // Cholesky needs a positive definite matrix, which tests/array/test_graphs.py gives it.
    const std::set<std::string_view> others = {"StopGradient", "BitCast", "RoiAlign",
                                               "RoiPool",      "QR",      "BlockQR",
                                               "SVD",          "Eigh",    "Cholesky"};
    if (others.contains(op.name) || RoundsOrNeedsFloat32(op)) continue;
    SCOPED_TRACE(op.name);
    const Graph plain = SingleNodeGraph(op, op.example);
    const auto is_float = [&](const GraphOutput& y) { return IsFloat(plain.type(y.value).dtype); };
    if (std::ranges::none_of(plain.outputs, is_float)) continue;
    const Graph graph = InFloat64(op, op.example);
    Inputs given;
    // No two updates may replace one element.
    if (op.name == "MaxUnpool") {
      Floats places(NumElements(op.example.inputs[1].shape));
      std::iota(places.begin(), places.end(), 0);
      given.emplace("x1", Tensor::Of(op.example.inputs[1], places));
    } else if (op.name.starts_with("Scatter")) {
      Floats rows(NumElements(op.example.inputs[1].shape));
      for (size_t i = 0; i < rows.size(); ++i) rows[i] = static_cast<float>(i * 3 % 7);
      given.emplace("x1", Tensor::Of(op.example.inputs[1], rows));
    }
    CheckWithEachFactorCut(graph, given);
    ++checked;
  }
  EXPECT_GT(checked, 120);
}

TEST(Gradient, OfOtherFormsOfTheOperatorsMatchesFiniteDifferences) {
  const Types rows = {F32({7, 3}), I64({6, 3}), F32({6, 3})};
  const Types images = {F32({2, 2, 6, 5})};
  const Attributes odd = {{"group", 2}, {"strides", Shape{3, 1}}, {"dilations", Shape{1, 2}}};
  std::vector<std::pair<std::string, Example>> calls = {
      {"MatMul", {{F32({2, 3, 4}), F32({4, 5})}}},
      {"MatMul", {{F32({2, 1, 3, 4}), F32({3, 4, 2})}}},
      {"MatMul", {{F32({4}), F32({2, 4, 3})}}},
      {"MatMul", {{F32({2, 3, 4}), F32({4})}}},
      {"MatMul", {{F32({4}), F32({4})}}},
      {"Gemm",
       {{F32({3, 4}), F32({5, 4}), F32({5})}, {{"transB", 1}, {"alpha", 2.0}, {"beta", 3.0}}}},
      {"Gemm", {{F32({4, 3}), F32({5, 4})}, {{"transA", 1}, {"transB", 1}}}},
      {"Div", {{F32({3, 1}), F32({2, 1, 4})}}},
      {"Max", {{F32({3}), F32({2, 3}), F32({})}}},
      {"Mod", {{F32({3, 4}), F32({4})}, {{"fmod", 1}}}},
      {"Gelu", {{F32({3, 4})}, {{"approximate", "tanh"}}}},
      {"ReduceMean", {{F32({2, 3, 4})}, {{"axes", Shape{0, 2}}}}},
      {"ReduceL2", {{F32({2, 3, 4})}}},
      {"Softmax", {{F32({2, 3, 4})}, {{"axis", 1}}}},
      {"LayerNormalization",
       {{F32({2, 3, 4}), F32({3, 4}), F32({4})}, {{"axis", 1}, {"num_outputs", 1}}}},
      {"BatchNormalization",
       {{F32({4, 3}), F32({3}), F32({3}), F32({3}), F32({3})}, {{"training_mode", 1}}}},
      {"SoftmaxCrossEntropyLoss",
       {{F32({6, 5}), I64({6})}, {{"num_outputs", 1}, {"ignore_index", 2}}}},
      {"SoftmaxCrossEntropyLoss", {{F32({4, 3, 2}), I64({4, 2}), F32({3})}, {{"num_outputs", 1}}}},
      {"Slice",
       {{F32({7, 5})}, {{"starts", Shape{5, 1}}, {"ends", Shape{0, 5}}, {"steps", Shape{-2, 3}}}}},
      {"Transpose", {{F32({2, 3, 4})}, {{"perm", Shape{1, 2, 0}}}}},
      {"Gather", {{F32({2, 5, 3}), I64({4, 2})}, {{"axis", 1}}}},
      {"Gather", {{F32({5, 3}), I64({})}}},
      {"GatherND", {{F32({3, 5, 2}), I64({3, 4, 1})}, {{"batch_dims", 1}}}},
      {"CumSum", {{F32({3, 5})}, {{"axis", 1}, {"exclusive", 1}, {"reverse", 1}}}},
      {"Conv", {{F32({2, 4, 7, 5}), F32({6, 2, 2, 2}), F32({6})}, odd}},
      {"Conv",
       {{F32({2, 2, 6}), F32({3, 2, 3})}, {{"auto_pad", "SAME_LOWER"}, {"strides", Shape{2}}}}},
      {"Conv", {{F32({1, 2, 5}), F32({3, 2, 1})}, {{"pads", Shape{2, 3}}, {"strides", Shape{2}}}}},
      {"ConvTranspose", {{F32({2, 4, 3, 3}), F32({4, 3, 2, 2})}, odd}},
      {"ConvTranspose",
       {{F32({2, 2, 4}), F32({2, 3, 3})}, {{"output_shape", Shape{12}}, {"strides", Shape{2}}}}},
      {"AveragePool",
       {images,
        {{"kernel_shape", Shape{3, 2}},
         {"pads", Shape{1, 1, 1, 0}},
         {"strides", Shape{2, 3}},
         {"count_include_pad", 1},
         {"ceil_mode", 1}}}},
      {"Resize", {images, {{"sizes", Shape{2, 2, 9, 3}}}}}};
  for (const char* reduction : {"add", "mul", "max", "min", "mean"}) {
    calls.push_back({"ScatterElements", {rows, {{"reduction", reduction}}}});
    calls.push_back({"ScatterND", {{rows[0], I64({6, 1}), rows[2]}, {{"reduction", reduction}}}});
  }
  for (size_t i = 0; i < calls.size(); ++i) {
    SCOPED_TRACE(fmt::format("call {}, of {}", i, calls[i].first));
    const auto& [op, call] = calls[i];
    Inputs given;
    if (call.attributes.contains("ignore_index") || call.attributes.contains("batch_dims"))
      given.emplace("x1", Tensor::Of(call.inputs[1], Floats{2, 0, 4, 2, 1, 1, 3, 0, 4, 4, 1, 2}));
    CheckWithEachFactorCut(InFloat64(*FindOp(op), call), given);
  }
}

TEST(Gradient, IsRightAtZerosAndAtLargeValues) {
  const TensorType type = {DType::kFloat64, {3, 4}};
  const Inputs zeros = {{"x0", Tensor::Of(type, Doubles{2, 0, 3, -1, 0, 2, 0, 3, 0, 0, 0, 0})}};
  for (const auto& [op, attributes] : std::vector<std::pair<std::string, Attributes>>{
           {"ReduceProd", {{"axes", 1}}},
           {"ReduceL2", {{"axes", 1}}},
           {"CumProd", {{"axis", 1}}},
           {"CumProd", {{"axis", 1}, {"exclusive", 1}, {"reverse", 1}}},
           {"Softplus", {}},
           {"Mish", {}}}) {
    SCOPED_TRACE(op);
    CheckWithEachFactorCut(SingleNodeGraph(*FindOp(op), {{type}, attributes}), zeros);
  }
  const Inputs large = {{"x0", FloatTensor({2}, {-800, 800})}};
  for (const char* op :
       {"Elu", "Selu", "Celu", "Softplus", "Mish", "Gelu", "Swish", "LogSoftmax"}) {
    const Graph graph = Differentiated(SingleNodeGraph(*FindOp(op), {{F32({2})}}));
    for (const float slope : Execute(PlanOf(graph, 1), large).outputs[0].ToVector<float>())
      EXPECT_TRUE(std::isfinite(slope)) << op;
  }
}

TEST(Gradient, CanBeDifferentiatedAgain) {
  for (const char* op : {"Tanh", "MatMul", "Conv", "ConvTranspose", "Gather", "Softmax", "Gelu",
                         "LayerNormalization", "Attention", "MaxPool"}) {
    SCOPED_TRACE(op);
    CheckWithEachFactorCut(
        Differentiated(InFloat64(*FindOp(op), FindOp(op)->example), /*squares=*/true));
  }
}

TEST(Gradient, FollowsThePinOfItsOperator) {
  const Graph graph =
      Differentiated(Parse("(float[8,6] x, float[6,4] w) => (y) { y = MatMul(x, w) }"));
  for (const Mode mode : {Mode::kSemiAutoParallel, Mode::kAutoParallel}) {
    const pb::Plan plan =
        PlanOf(graph, {.ranks = 12, .mode = mode, .strategies = {Pinned("y", {{1, 3}, {3, 2}})}});
    std::vector<std::string> cuts;
    for (const pb::Op& op : plan.ops()) {
      if (op.type() == "MatMul") cuts.push_back(ToCompactJson(op.in_strategy()));
    }
    EXPECT_THAT(cuts, testing::ElementsAre("[[1,3],[3,2]]", "[[1,2],[2,3]]", "[[3,1],[1,2]]"));
  }
}

TEST(Gradient, IsNotScaledByTheSizeOfAGroup) {
  const auto of_sum = [](const std::string& text, int ranks, const std::vector<Shape>& cuts) {
    Graph graph = Parse(text);
    const ValueId loss = std::exchange(graph.outputs, {})[0].value;
    graph.AddOutput("d",
                    RequestGradients(graph, "grad", {loss}, {graph.inputs.back().value}, 0)[0]);
    const Inputs x = {{"x", Arange(graph.type(graph.inputs[0].value).shape)}};
    return Execute(PlanOf(graph, ranks, {Pinned("p", cuts)}), x).outputs[0].ToVector<float>();
  };
  EXPECT_THAT(of_sum("(float[4,8] x, float[8,3] w, float[3] b) => (s) { p = MatMul(x, w) y = "
                     "Add(p, b) s = ReduceSum(y) }",
                     2, {{1, 2}, {2, 1}}),
              testing::ElementsAre(4, 4, 4));
  Floats column_sums;
  for (const float sum : {112.F, 120.F, 128.F, 136.F})
    column_sums.insert(column_sums.end(), 6, sum);
  EXPECT_EQ(of_sum("(float[8,4] x, float[4,6] w) => (s) { p = MatMul(x, w) s = ReduceSum(p) }", 8,
                   {{4, 1}, {1, 2}}),
            column_sums);
}

TEST(Gradient, OfRandomProgramsIsThatOfOneRankUnderAnyStrategiesAndWithRecomputation) {
  for (int seed = 0; seed < SeedCount(500); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Graph forward = RandomGraph(dice, 8);
    Graph graph = Differentiated(forward);
    if (graph.outputs.empty()) continue;
    const int ranks = dice.Pick<int>({2, 3, 4, 6});
    const PlanOptions options = {
        .ranks = ranks,
        .mode = dice.Pick<Mode>({Mode::kSemiAutoParallel, Mode::kAutoParallel}),
        .strategies = RandomStrategies(dice, forward, ranks, 3)};
    Graph recomputed = graph;
    for (size_t n = 0; n < forward.nodes.size(); ++n)
      recomputed.nodes[n].recompute = static_cast<int>(n / 3 * (seed % 2));
    ExpectAsUnsharded(graph, PlanOf(recomputed, options));
  }
}

}  // namespace
}  // namespace partita
