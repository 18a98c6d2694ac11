// Custom operators in graphs that C++ builds.
#include "graph/ops/custom.h"

#include <cstdlib>

#include "launch/host/host.h"
#include "planner/strategy/resolve.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

using ::testing::HasSubstr;

Graph CustomGraph(const CustomCall& call, const std::vector<Shape>& shapes) {
  Types inputs;
  for (const Shape& shape : shapes) inputs.push_back({DType::kFloat32, shape});
  return SingleNodeGraph(*FindOp("Custom"), {inputs, AttributesOf(call)});
}

std::string RuleOf(const std::string& rule, const std::vector<Shape>& shapes,
                   const std::string& outputs = "") {
  return ToString(CustomGraph({"a.so:F", "aot", outputs, rule}, shapes).nodes[0].rule);
}

TEST(CustomRule, SumsWhatTheOutputsLackUnlessAClauseSaysOtherwise) {
  EXPECT_EQ(RuleOf("m k, k n -> m n", {{6, 5}, {5, 4}}), "(i,j),(j,k) -> (i,k); sum j");
  EXPECT_EQ(RuleOf("m k,k n->m n ; whole k", {{6, 5}, {5, 4}}), "(i,j),(j,k) -> (i,k); whole j");
  EXPECT_EQ(RuleOf("row col -> row; max col", {{6, 5}}), "(i,j) -> (i); max j");
  EXPECT_EQ(RuleOf("m, -> ", {{6}, {}}), "(i),() -> (); sum i");
  EXPECT_EQ(RuleOf("m -> m top", {{6}}, "int64[m,3]"), "(i) -> (i,j); whole j");
  EXPECT_EQ(RuleOf("", {{6}}, "float32[2]"), "(i) -> (j); whole i,j");
}

TEST(CustomRule, IsRefusedWithTheCause) {
  const auto error = [](const std::string& rule, const std::string& outputs = "") {
    return ErrorOf([&] { RuleOf(rule, {{6, 5}, {5, 5}}, outputs); });
  };
  EXPECT_THAT(error("m k, k n"), HasSubstr("must have the form"));
  EXPECT_THAT(error("mk,kn->mn"), HasSubstr("name each, with spaces between"));
  EXPECT_THAT(error("m k -> m"), HasSubstr("has 1 inputs, but the operator has 2"));
  EXPECT_THAT(error("m k, m n -> k n"), HasSubstr("makes m both 6 and, in input 1, 5"));
  EXPECT_THAT(error("m k, k k -> m"), HasSubstr("add \"; whole k\""));
  EXPECT_THAT(error("m k, k n -> m; max n"), HasSubstr("has both a sum and a max"));
  EXPECT_THAT(error("m k, k n -> m n; max m"), HasSubstr("reduces m, but every output has it"));
  EXPECT_THAT(error("m k, k n -> m n; whole z"), HasSubstr("has no factor z"));
  EXPECT_THAT(error("m k, k n -> m, n"), HasSubstr("in only some outputs"));
  EXPECT_THAT(error("m k, k n -> m n", "float32[6,6]"), HasSubstr("makes n both 5 and"));
}

void ExpectProductWithEachCut(CustomCall call) {
  call.sharding_rule = "m k, k n -> m n";
  const Graph graph = CustomGraph(call, {{6, 5}, {5, 4}});
  const Graph reference = Parse("(float[6,5] x0, float[5,4] x1) => (y0) { y0 = MatMul(x0, x1) }");
  for (const Shape& pieces : std::vector<Shape>{{8, 1, 1}, {1, 8, 1}, {1, 1, 8}, {2, 2, 2}}) {
    SCOPED_TRACE(ToString(pieces));
    const StrategyEntry pin = Pinned("Custom", InputPieces(graph.nodes[0].rule, pieces));
    ExpectAsUnsharded(reference, PlanOf(graph, 8, {pin}));
  }
}

TEST(CustomOperator, InCIsMatMulWithEachFactorCut) {
  ExpectProductWithEachCut({.func = C_KERNELS ":Product", .func_type = "aot"});
}

TEST(CustomOperator, InJuliaIsMatMulWithEachFactorCut) {
  // NOLINTNEXTLINE(bugprone-command-processor,concurrency-mt-unsafe)
  if (!EnvironmentVariable("CI") && std::system("command -v julia >/dev/null") != 0) {
    GTEST_SKIP() << "julia is not on PATH";
  }
  ExpectProductWithEachCut(
      {.func = JULIA_KERNELS ":Kernels:product!", .func_type = "julia", .indexing = "logical"});
  ExpectProductWithEachCut(
      {.func = JULIA_KERNELS ":Kernels:buffer_product!", .func_type = "julia"});
}

}  // namespace
}  // namespace partita
