#include <fmt/format.h>

#include "planner/show/text.h"
#include "proto/codec.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

// "MatMul+Relu all_reduce Add"
std::string KernelsOf(const pb::Plan& plan) {
  std::string text;
  int before = 0;
  for (const pb::Step& step : plan.steps()) {
    if (step.kind() != pb::Step::kernel && step.kind() != pb::Step::transfer) continue;
    if (!text.empty())
      text += GroupNumberOf(step) != 0 && GroupNumberOf(step) == before ? "+" : " ";
    text += step.kind() == pb::Step::kernel
                ? plan.ops(step.index()).type()
                : pb::Transfer::Kind_Name(plan.transfers(step.index()).kind());
    before = GroupNumberOf(step);
  }
  return text;
}

Graph DenseLayer() {
  return Parse(R"((float[64,512] x, float[512,256] w, float[256] b) => (y) {
      p = MatMul(x, w)  h = Add(p, b)  y = Gelu(h) })");
}

TEST(Fusion, JoinsBiasAndActivationToTheProductAndShowsIt) {
  const pb::Plan plan = PlanOf(DenseLayer(), 2);
  EXPECT_EQ(KernelsOf(plan), "MatMul+Add+Mul+Erfc+Mul+Mul");
  EXPECT_EQ(plan.arena_bytes(), 0);
  EXPECT_THAT(PlanTable(plan), testing::ContainsRegex("Erfc[^\n]* F1\n"));
}

TEST(Fusion, StopsAtATransfer) {
  EXPECT_THAT(KernelsOf(PlanOf(DenseLayer(), 2, {Pinned("p", {{1, 2}, {2, 1}})})),
              "MatMul reduce_scatter Add+Mul+Erfc+Mul+Mul");
}

// Three products whose inner dimension is cut, and whose sums of 64 KiB are wanted whole.
std::string SumsOn(const Machine& machine, const std::string& second_reads = "x") {
  const Graph graph = Parse(fmt::format(R"((float[128,128] x, float[128,128] w) => (a2, b2, c2) {{
      a = MatMul(x, w)  a2 = Exp(a)  b = MatMul({}, x)  b2 = Exp(b)  c = MatMul(w, w)  c2 = Exp(c)
      }})",
                                        second_reads));
  PlanOptions options = {.ranks = 2, .mode = Mode::kSemiAutoParallel, .machine = machine};
  for (const std::string name : {"a", "b", "c"}) {
    options.strategies.push_back(Pinned(name, {{1, 2}, {2, 1}}));
    options.strategies.push_back(Pinned(name + "2", {{1, 1}}));
  }
  return KernelsOf(PlanOf(graph, options));
}

// A tile of the softmax's rows lacks the neighbouring rows that the convolution reads.
TEST(Fusion, StopsWhereAnOperatorReadsAcrossTheBorderOfATile) {
  const auto kernels = [](int height) {
    const Graph graph = Parse(fmt::format(
        R"((float[1,1,1024,4] q, float[1,1,4,512] k, float[1,1,{},1] w) => (y) {{
            s = MatMul(q, k)  p = Softmax(s)  y = Conv(p, w) }})",
        height));
    const pb::Plan plan = PlanOf(graph, 1);
    ExpectAsUnsharded(graph, plan);
    return KernelsOf(plan);
  };
  EXPECT_EQ(kernels(1), "MatMul+Softmax+Conv");
  EXPECT_EQ(kernels(3), "MatMul+Softmax Conv");
}

TEST(Merging, SmallSumsCrossHostsTogether) {
  EXPECT_EQ(SumsOn({.merged_bytes = 1e6, .ranks_per_host = 1}),
            "MatMul MatMul MatMul all_reduce+all_reduce+all_reduce Exp Exp Exp");
}

TEST(Merging, LeavesSumsAloneWithinAHostOrIfLargeOrIfOff) {
  const std::string apart = "MatMul all_reduce Exp MatMul all_reduce Exp MatMul all_reduce Exp";
  EXPECT_EQ(SumsOn({.merged_bytes = 1e6}), apart);
  // Across hosts, work that does not need a sum runs while it is on its way.
  const std::string overlapped =
      "MatMul all_reduce MatMul MatMul all_reduce Exp all_reduce Exp Exp";
  EXPECT_EQ(SumsOn({.merged_bytes = 255 << 10, .ranks_per_host = 1}), overlapped);
  EXPECT_EQ(SumsOn({.merged_bytes = 0, .ranks_per_host = 1}), overlapped);
}

// Each has its term, its sum and its scratch memory.
TEST(Merging, HoldsBackNoMoreThanItMay) {
  EXPECT_EQ(SumsOn({.merged_bytes = 400 << 10, .ranks_per_host = 1}),
            "MatMul MatMul all_reduce+all_reduce Exp Exp MatMul all_reduce Exp");
}

TEST(Merging, ASumDoesNotWaitForOneThatNeedsIt) {
  EXPECT_EQ(SumsOn({.merged_bytes = 1e6, .ranks_per_host = 1}, "a2"),
            "MatMul all_reduce MatMul Exp MatMul all_reduce+all_reduce Exp Exp");
}

TEST(Fusion, ObeysItsOptions) {
  const auto with = [](const FusionOptions& fusion) {
    return KernelsOf(PlanOf(DenseLayer(), {.fusion = fusion}));
  };
  EXPECT_EQ(with({.level = 0}), "MatMul Add Mul Erfc Mul Mul");
  EXPECT_EQ(with({.level = 1}), "MatMul Add+Mul+Erfc+Mul+Mul");
  EXPECT_EQ(with({.level = 1, .enabled = {"MatMul"}}), "MatMul+Add+Mul+Erfc+Mul+Mul");
  EXPECT_EQ(with({.disabled = {"Gelu"}}), "MatMul+Add Mul Erfc Mul Mul");
  EXPECT_EQ(with({.only = {"Add", "Mul"}}), "MatMul Add+Mul Erfc Mul+Mul");
  EXPECT_THAT(PlanOf(DenseLayer(), {.fusion = {.disabled = {"Addd"}}}).warnings(),
              testing::ElementsAre(testing::HasSubstr("\"Addd\"")));
}

TEST(Fusion, RunsASpelledOutNormalisationInOnePass) {
  const pb::Plan plan = PlanOf(Parse(R"((float[64,512] x, float[512] g) => (y)
      <float two = {2}, int64[1] k = {1}> { m = ReduceMean(x, k)  c = Sub(x, m)  s = Pow(c, two)
      v = ReduceMean(s, k)  d = Sqrt(v)  n = Div(c, d)  y = Mul(n, g) })"),
                               2);
  EXPECT_EQ(KernelsOf(plan), "ReduceMean+Sub+Pow+ReduceMean+Sqrt+Div+Mul");
  EXPECT_EQ(plan.arena_bytes(), 0);
}

TEST(Fusion, DoesNotWalkColumnsToUseTheirSums) {
  const Graph graph = Parse(R"((float[4096,4096] x) => (y) <int64[1] k = {0}> {
      e = Exp(x)  s = ReduceSum(e, k)  y = Sqrt(s) })");
  EXPECT_EQ(KernelsOf(PlanOf(graph, 1)), "Exp+ReduceSum Sqrt");
}

// One head's scores would take 256 MiB.
TEST(Fusion, NeverHoldsTheScoresOfAttention) {
  for (const char* body : {"y = Attention(q, k, v)", "y = Attention <is_causal = 1> (q, k, v)",
                           "t = Transpose <perm = [0,1,3,2]> (k)  s = MatMul(q, t)  p = Softmax(s) "
                           " y = MatMul(p, v)"}) {
    for (const int shared : {1, 2, 4}) {
      if (shared == 2 && body[0] == 't') continue;
      const Graph graph = Parse(fmt::format(
          "(float[1,4,8192,64] q, float[1,{0},8192,64] k, float[1,{0},8192,64] v) => (y) {{ {1} }}",
          shared, body));
      const pb::Plan plan = PlanOf(graph, {.ranks = 2});
      EXPECT_LT(plan.arena_bytes(), 16 << 20) << PlanTable(plan);
    }
  }
}

// Threads on different heads would write the same rows of a mask that leaves the fusion.
TEST(Fusion, RepeatsAMaskForEachHeadOnlyIfItIsCheapAndPrivate) {
  const auto kernels = [](const char* mask, const char* outputs) {
    return KernelsOf(PlanOf(
        Parse(fmt::format("(float[8,1024,4] q, float[8,4,1024] k, float[1024,1024] b) => ({}) {{"
                          "m = {}(b)  s = MatMul(q, k)  a = Add(s, m)  y = Softmax(a) }}",
                          outputs, mask)),
        1));
  };
  EXPECT_EQ(kernels("Neg", "y"), "Neg+MatMul+Add+Softmax");
  EXPECT_EQ(kernels("Neg", "y, m"), "Neg MatMul+Add+Softmax");
  EXPECT_EQ(kernels("Log", "y"), "Log MatMul+Add+Softmax");
}

TEST(Fusion, IsPricedByTheSearch) {
  const Graph graph = Parse("(float[2048,2048] x) => (y) { a = Neg(x)  b = Relu(a)  y = Abs(b) }");
  EXPECT_LT(PlanOf(graph, {.ranks = 2}).predicted_seconds(),
            PlanOf(graph, {.ranks = 2, .fusion = {.level = 0}}).predicted_seconds() / 2);
}

}  // namespace
}  // namespace partita
