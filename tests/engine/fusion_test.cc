// Fused and threaded kernels against single ones, on tensors of many tiles.
#include "engine/random.h"
#include "launch/command/check.h"
#include "planner/show/text.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

// The error is measured against the largest value, since products add in another order.
void ExpectAsUnfused(const Graph& graph, const pb::Plan& plan, int threads) {
  SCOPED_TRACE(PlanTable(plan));
  const Outcome fused = Execute(plan, {}, threads);
  const Outcome expected = Execute(PlanOf(graph, {.fusion = {.level = 0}}));
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    Difference difference;
    difference.Add(fused.outputs[i], expected.outputs[i],
                   {.rtol = 0, .atol = 1e-5, .of_largest = 2e-5});
    EXPECT_EQ(difference.beyond, 0) << graph.outputs[i].name << " is off by " << difference.largest;
  }
}

// Weights that are constants, and so are packed.
Graph WithWeights(Graph graph) {
  std::erase_if(graph.inputs, [&](const GraphInput& input) {
    Value& value = graph.values[input.value];
    if (!value.name.starts_with('w')) return false;
    const Tensor values(value.type);
    RandomFeed(value.type, value.name)(WholeBox(value.type.shape), values.view());
    value.constant = InMemory(values);
    value.input = false;
    return true;
  });
  return graph;
}

class Fused : public testing::TestWithParam<const char*> {};

TEST_P(Fused, EqualsUnfusedOnAnyRanksAndThreads) {
  const Graph graph = WithWeights(Parse(GetParam()));
  EXPECT_TRUE(std::ranges::any_of(PlanOf(graph, 1).ops(), &pb::Op::fusion));
  for (const auto& [ranks, threads] : {std::pair(1, 1), {1, 3}, {3, 2}})
    ExpectAsUnfused(graph, PlanOf(graph, {.ranks = ranks}), threads);
  for (int seed = 0; seed < 3; ++seed) {
    Dice dice(seed);
    ExpectAsUnfused(graph, PlanOf(graph, 4, RandomStrategies(dice, graph, 4, 2)), 1);
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Fused,
    testing::Values(
        R"((float[301,1025] x, float[1025] y) => (a, b) <int64[1] k = {0}> {
        a = Add(x, y)  s = Mul(a, a)  b = ReduceSum(s, k) })",
        R"((float[3,140001] x) => (y) <int64[1] k = {1}> { e = Tanh(x)  y = ReduceMean(e, k) })",
        R"((float[70,31,200] x) => (y) <int64[2] k = {0, 2}> { e = Relu(x)  y = ReduceMax(e, k) })",
        R"((int16[500,333] x, double[500,1] y) => (z, n) {
        c = Cast <to = 11> (x)  d = Mul(c, y)  z = Cast <to = 10> (d)  l = Less(d, y)
        i = Cast <to = 7> (l)  n = ReduceSum(i) })",
        R"((float[400,300] x, float[300,400] y) => (z) {
        t = Transpose(x)  a = Mul(t, y)  b = Gelu(a)  z = Sub(y, b) })",
        R"((float[3,170,130] x, float[130] w, float[130] wb) => (y) {
        n = LayerNormalization(x, w, wb)  r = RMSNormalization(n, w)  y = LogSoftmax(r) })",
        R"((float[2,150,300] x, float[300,513] w, float[513] wb, float[2,150,513] r) => (y, h) {
        p = MatMul(x, w)  h = Add(p, wb)  g = Gelu <approximate = "tanh"> (h)  y = Add(g, r) })",
        R"((float[40,600] x, float[700,40] w) => (y) <int64[1] k = {0}> {
        p = Gemm <transA = 1, transB = 1> (x, w)  r = Relu(p)  y = ReduceSum(r, k) })",
        R"((float[2,3,300,16] q, float[2,3,517,16] k, float[2,3,517,24] v) => (y) {
        y = Attention <is_causal = 1> (q, k, v) })",
        R"((float[1,2,1030,4] q, float[1,1,1100,4] k, float[1,1,1100,4] v) => (y) {
        y = Attention <is_causal = 1> (q, k, v) })",
        R"((float[2,1030,4] q, float[2,4,1100] k, bool[1030,1100] m) => (y, b) {
        s = MatMul(q, k)  c = Cast <to = 1> (m)  b = Neg(c)  a = Add(s, b)  y = Softmax(a) })",
        R"((float[1,6,200,8] q, float[1,2,260,8] k, float[1,2,260,8] v) => (y) { y = Attention(q, k, v) })",
        R"((float[3,5,61,47] x, float[70,5,3,3] w, float[70] wb, float[3,70,61,47] r) => (y) {
        c = Conv <pads = [1,1,1,1]> (x, w, wb)  s = Add(c, r)  a = Relu(s)
        y = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1]> (a) })",
        R"((float[1,8,90,90] x, float[32,2,3,3] w) => (y) {
        c = Conv <group = 4, strides = [1,1]> (x, w)  y = Sigmoid(c) })",
        R"((float[1,4,40,40] x, float[4,20,3,3] w) => (y) {
        c = ConvTranspose <strides = [2,2]> (x, w)  y = Relu(c) })"));

int64_t LargestValue(const Graph& graph) {
  int64_t largest = 0;
  for (const Value& value : graph.values)
    largest = std::max(largest, NumElements(value.type.shape));
  return largest;
}

TEST(Property, FusedEqualsUnfused) {
  const int seeds = SeedCount(600);
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Graph graph = RandomGraph(dice, static_cast<int>(dice.Roll(3, 12)), dice.Roll(3, 20));
    if (LargestValue(graph) > 500'000) continue;
    ExpectAsUnfused(graph, PlanOf(graph, {.ranks = 1 + (seed % 3)}), 1 + (seed % 2));
  }
}

}  // namespace
}  // namespace partita
