// Faults that sharding systems are prone to, each cut down to a small case with a known result.
#include <cmath>
#include <limits>
#include <set>

#include "tests/support/harness.h"

namespace partita {
namespace {

using testing::Each;
using testing::ElementsAre;

Floats Result(const std::string& text, int ranks, const std::vector<StrategyEntry>& pins,
              const Inputs& inputs, size_t output = 0) {
  return Execute(PlanOf(Parse(text), ranks, pins), inputs).outputs[output].ToVector<float>();
}

TEST(PartialSum, IsFinishedBeforeAConstantIsAdded) {
  EXPECT_THAT(Result("(float[10] x) => (y) <float ten = {10}> { s = ReduceSum(x) y = Add(s, ten) }",
                     2, {Pinned("s", {{2}})}, {{"x", Arange({10})}}),
              ElementsAre(55));
}

TEST(PartialSum, IsFinishedBeforeReluAndMax) {
  const std::string text = R"((float[2,2] x) => (r, m) {
    s = ReduceSum <axes = [1], keepdims = 0> (x)  r = Relu(s)  m = ReduceMax(s) })";
  const Inputs inputs = {{"x", FloatTensor({2, 2}, {5, -5, -4, 6})}};
  EXPECT_THAT(Result(text, 2, {Pinned("s", {{1, 2}})}, inputs, 0), ElementsAre(0, 2));
  EXPECT_THAT(Result(text, 2, {Pinned("s", {{1, 2}})}, inputs, 1), ElementsAre(2));
}

TEST(PartialSum, GetsGemmsBiasOnce) {
  EXPECT_THAT(
      Result(R"((float[2,8] a, float[8,3] b) => (y) <float[3] c = {100, 200, 300}> {
                          y = Gemm(a, b, c) })",
             4, {Pinned("y", {{1, 4}, {4, 1}, {1}})}, {{"a", Ones({2, 8})}, {"b", Ones({8, 3})}}),
      ElementsAre(108, 208, 308, 108, 208, 308));
}

TEST(Repeats, AreNotCountedTwice) {
  const Inputs inputs = {{"a", Ones({4})}, {"b", Ones({12})}};
  const std::string text =
      "(float[4] a, float[12] b) => (y, s) { y = Concat <axis = 0> (a, b)  s = ReduceSum(b) }";
  const std::vector pins = {Pinned("y", {{4}, {4}}), Pinned("s", {{4}})};
  EXPECT_EQ(Result(text, 8, pins, inputs, 0), Floats(16, 1));
  EXPECT_THAT(Result(text, 8, pins, inputs, 1), ElementsAre(12));
}

TEST(UnevenShards, GiveTheGlobalMean) {
  EXPECT_THAT(Result("(float[3,4] x) => (y) { y = ReduceMean(x) }", 2, {Pinned("y", {{2, 1}})},
                     {{"x", Arange({3, 4})}}),
              ElementsAre(5.5));
  EXPECT_THAT(Result("(float[1,4] x) => (y) { y = ReduceMean(x) }", 2, {Pinned("y", {{2, 1}})},
                     {{"x", Arange({1, 4})}}),
              ElementsAre(1.5));
}

TEST(UnevenShards, RoundAnIntegerMeanOnce) {
  EXPECT_THAT(Result("(int32[3] x) => (y) { y = ReduceMean(x) }", 3, {Pinned("y", {{3}})},
                     {{"x", Tensor::Of({DType::kInt32, {3}}, Shape{2, 2, 2})}}),
              ElementsAre(2));
}

TEST(UnevenShards, LoseNoRow) {
  EXPECT_EQ(Result("(float[5,3] x) => (c) { a = Identity(x)  b = Identity(a)  c = Identity(b) }", 4,
                   {Pinned("a", {{2, 1}}), Pinned("b", {{4, 1}}), Pinned("c", {{1, 1}})},
                   {{"x", Arange({5, 3})}}),
            Arange({5, 3}).ToVector<float>());
}

TEST(UnevenShards, MultiplyHeadByHead) {
  const Graph graph = Parse(R"((float[52,6,4] q, float[52,6,4] k) => (y) {
    t = Transpose <perm = [0, 2, 1]> (k)  y = MatMul(q, t) })");
  for (const int ways : {8, 3}) {
    ExpectAsUnsharded(graph, PlanOf(graph, ways, {Pinned("y", {{ways, 1, 1}, {ways, 1, 1}})}));
  }
}

TEST(CutAxis, ArgMaxGivesTheFirstGlobalIndex) {
  EXPECT_THAT(
      Result("(float[3,4] x) => (y) { y = ArgMax <axis = 1> (x) }", 2, {Pinned("y", {{1, 2}})},
             {{"x", FloatTensor({3, 4}, {10, 5, 3, 8, 1, 2, 3, 9, 7, 1, 7, 0})}}),
      ElementsAre(0, 3, 0));
}

TEST(CutAxis, CumSumCarriesOverFromShardToShard) {
  const Floats y = Result("(int32[8,1024] x) => (y) <int64 a = {1}> { y = CumSum(x, a) }", 8,
                          {Pinned("y", {{4, 2}})}, {{"x", Ones({8, 1024}, DType::kInt32)}});
  ASSERT_EQ(y.size(), 8 * 1024);
  for (size_t i = 0; i < y.size(); ++i) ASSERT_EQ(y[i], (i % 1024) + 1);
}

TEST(CutAxis, RangeCountsOnFromShardToShard) {
  EXPECT_EQ(
      Result("() => (y) <int64 a = {0}, int64 b = {64}, int64 c = {1}> { y = Range(a, b, c) }", 4,
             {Pinned("y", {}, {{4}})}, {}),
      Arange({64}).ToVector<float>());
}

TEST(RandomNumbers, HaveTheBitsOfOneRank) {
  const std::string text = R"((float[7,12] x) => (u, d) <float r = {0.5}, bool on = {1}> {
    u = RandomUniform <shape = [7, 12], seed = 3.0> ()  d = Dropout <seed = 3> (x, r, on) })";
  const Inputs inputs = {{"x", Arange({7, 12}, 1)}};
  for (const size_t output : {0, 1}) {
    const Floats whole = Result(text, 1, {}, inputs, output);
    EXPECT_GT(std::set(whole.begin(), whole.end()).size(), 20);
    for (const Shape& cut : std::vector<Shape>{{4, 1}, {1, 4}, {2, 2}, {3, 1}}) {
      EXPECT_EQ(Result(text, static_cast<int>(NumElements(cut)),
                       {Pinned("u", {}, {cut}), Pinned("d", {cut})}, inputs, output),
                whole);
    }
  }
}

TEST(CutAxis, SoftmaxNeitherOverflowsNorMindsAShardOfMinusInfinity) {
  const Graph graph = Parse("(float[2,16] x) => (y) { y = Softmax <axis = 1> (x) }");
  const pb::Plan plan = PlanOf(graph, 8, {Pinned("y", {{1, 8}})});
  EXPECT_THAT(TransferKinds(plan), ElementsAre("all_reduce", "all_reduce"));
  const Tensor x = Arange({2, 16}, 200);
  const float last = (1 - std::exp(-1.0F)) / (1 - std::exp(-16.0F));
  EXPECT_NEAR(ExpectAsUnsharded(graph, plan, {{"x", x}}).outputs[0].elements<float>()[15], last,
              1e-6);
  for (const int i : {2, 3, 18, 19})
    x.elements<float>()[i] = -std::numeric_limits<float>::infinity();
  const Floats y = ExpectAsUnsharded(graph, plan, {{"x", x}}).outputs[0].ToVector<float>();
  EXPECT_EQ(y[2], 0);
  EXPECT_NEAR(y[31], last, 1e-5);
}

TEST(CutAxis, MaxKeepsANaNWhereverItIs) {
  for (int i = 0; i < 40; ++i) {
    const Tensor x = Arange({40});
    x.elements<float>()[i] = NAN;
    EXPECT_THAT(Result("(float[40] x) => (y) { y = ReduceMax(x) }", 2, {}, {{"x", x}}),
                ElementsAre(testing::IsNan()));
  }
}

TEST(Squeeze, DecidesOnTheGlobalShape) {
  const Graph graph = Parse("(float[4,8,1] x) => (y) { y = Squeeze(x) }");
  const Outcome outcome = ExpectAsUnsharded(graph, PlanOf(graph, 4, {Pinned("y", {{4, 1, 1}})}));
  EXPECT_THAT(outcome.outputs[0].type().shape, ElementsAre(4, 8));
}

TEST(Reshape, FlattensUnevenRows) {
  EXPECT_EQ(Result("(float[6,256] x) => (y) <int64[1] s = {-1}> { y = Reshape(x, s) }", 4,
                   {Pinned("y", {{4, 1}})}, {{"x", Arange({6, 256})}}),
            Arange({1536}).ToVector<float>());
}

TEST(Reshape, SplitsACutDimensionInPlace) {
  const Graph graph = Parse(R"((float[8,2,48] x) => (y) <int64[4] s = {8, 2, 12, 4}> {
    a = Relu(x)  r = Reshape(a, s)  y = Relu(r) })");
  const pb::Plan plan = PlanOf(
      graph, 8, {Pinned("a", {{4, 1, 2}}), Pinned("r", {{4, 1, 2}}), Pinned("y", {{4, 1, 2, 1}})});
  EXPECT_THAT(ExpectAsUnsharded(graph, plan).received, Each(0));
}

TEST(Resharding, NeverGathers) {
  const Graph graph = Parse("(float[16,16,16] x) => (b) { a = Relu(x)  b = Relu(a) }");
  const pb::Plan plan = PlanOf(graph, 8, {Pinned("a", {{2, 1, 4}}), Pinned("b", {{1, 8, 1}})});
  EXPECT_THAT(ExpectAsUnsharded(graph, plan).received, Each(448 * 4));
}

}  // namespace
}  // namespace partita
