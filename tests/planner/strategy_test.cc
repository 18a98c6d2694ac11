#include "planner/show/text.h"
#include "planner/strategy/strategy_file.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

const Graph& Layer() {
  static const Graph kGraph = Parse(R"((float[8,12] x, float[12,16] w, float[1,16] b) => (y) {
    [up] h = MatMul(x, w)  y = Add(h, b) })");
  return kGraph;
}

pb::Plan PlanWith(const std::string& entries, int ranks = 8, const Graph& graph = Layer()) {
  const Scratch scratch;
  return PlanOf(graph, ranks,
                ReadStrategyFile(scratch.Write("s.json", "{\"ops\": [" + entries + "]}")));
}

TEST(Strategy, FormsADeviceMatrixAndRepeatsTheRest) {
  const pb::Op op = PlanWith(R"({"match": "up", "in_strategy": [[2, 1], [1, 2]]})").ops(0);
  EXPECT_THAT(op.device_matrix(), ElementsAre(2, 1, 2));
  EXPECT_EQ(op.repeat(), 2);
}

TEST(Strategy, NamesAxesInAnyOrder) {
  const pb::Plan plan = PlanWith(R"({"match": "h", "device_matrix": [2, 4],
      "alias_name": ["dp", "mp"], "in_strategy": [["mp", null], ["None", ["dp"]]]})");
  EXPECT_EQ(StrategyText(plan.ops(0)), "((4,1),(1,2))");
  EXPECT_THAT(plan.ops(0).device_matrix(), ElementsAre(2, 4));
  ExpectAsUnsharded(Layer(), plan);
}

TEST(Strategy, GivesAStarTheRestOfTheRanks) {
  const std::string entry = R"({"match": "up", "in_strategy": [[2, "*"], ["*", 1]]})";
  EXPECT_EQ(StrategyText(PlanWith(entry, 2).ops(0)), "((2,1),(1,1))");
  EXPECT_EQ(StrategyText(PlanWith(entry, 14).ops(0)), "((2,7),(7,1))");
}

TEST(Strategy, IsTakenFromTheFirstEntryThatMatches) {
  const pb::Plan plan = PlanWith(R"({"match": "u?", "in_strategy": [[4, 1], [1, 1]]},
                                    {"match": "up", "in_strategy": [[2, 1], [1, 1]]})");
  EXPECT_EQ(StrategyText(plan.ops(0)), "((4,1),(1,1))");
}

TEST(Strategy, IsRefusedWithTheCauseAndTheWayOut) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"("up", "in_strategy": [[2, 4], [2, 1]])",
       "MatMul \"up\": strategy ((2,4),(2,1)) cuts the shared dimension 4 ways in input 0 but 2 "
       "ways "
       "in input 1; make them equal, as in ((2,4),(4,1))"},
      {R"("up", "in_strategy": [[3, 1], [1, 1]])", "makes 3 pieces, which does not divide the 8"},
      {R"("up", "in_strategy": [[4e9, 4e9], [4e9, 4e9]])", "does not divide the 8"},
      {R"("up", "in_strategy": [[2, 1]])", "has 2 data inputs; give it the form ((1,1),(1,1))"},
      {R"("up", "in_strategy": [[2], [1, 1]])", "has 1 dimensions for input 0, which is f32[8,12]"},
      {R"("y", "in_strategy": [[2, 1], [2, 1]])", "size 1 and is broadcast or dropped; leave it"},
      {R"("up", "in_strategy": [[0, 1], [1, 1]])", "entry 1 (\"up\"): in_strategy has 0, where"},
      {R"("up", "in_strategy": [[1.5, 1], [1, 1]])", "in_strategy has 1.5"},
      {R"("up", "in_strategy": [2, 4])", "one list for each tensor"},
      {R"("up", "in_strategy": [["*", 1], [1, "*"]])", "to more than one dimension"},
      {R"("up", "in_stratgy": [])", "in_stratgy"},
      {R"("up")", "no \"in_strategy\""},
      {R"("upp", "in_strategy": [])", "\"upp\" matches no operator; near names: \"up\""},
      {R"("up", "in_strategy": [[1, 1], [1, 1]], "out_strategy": [[3, 1]])",
       "out_strategy ((3,1))"},
      {R"("up", "in_strategy": [[2, 1], [1, 1]], "units": [[3, 1], [1, 1]])", "unit 3 does not"},
      {R"("up", "in_strategy": [["a", 1], [1, 1]])", "\"a\", which is not in alias_name"},
      {R"("up", "device_matrix": [2], "alias_name": ["a"], "in_strategy": [["a", 1], [1, "a"]])",
       "cuts two dimensions along \"a\""},
      {R"("up", "device_matrix": [2], "alias_name": ["a"], "in_strategy": [["a", 1], [1, 2]])",
       "has counts"},
      {R"("up", "device_matrix": [3], "alias_name": ["a"], "in_strategy": [["a", 1], [1, 1]])",
       "device_matrix [3] makes 3 pieces"},
  };
  for (const auto& test : cases) {
    EXPECT_THAT(ErrorOf([&] { PlanWith("{\"match\": " + test.first + "}"); }),
                HasSubstr(test.second));
  }
}

TEST(StrategyFile, IsRefusedIfItIsFromALaterVersion) {
  const Scratch scratch;
  EXPECT_THAT(ErrorOf([&] { ReadStrategyFile(scratch.Write("s", R"({"new": 1, "version": 2})")); }),
              HasSubstr("has version 2"));
  EXPECT_THAT(ReadStrategyFile(scratch.Write("s", "\xEF\xBB\xBF{\"version\": 1}\r\n")), IsEmpty());
}

TEST(OutStrategy, TurnsAnAllReduceIntoAReduceScatter) {
  const Graph graph = Parse(
      "(float[8,12] a, float[12,6] b, float[6] c) => (y, z) {"
      "  y = MatMul(a, b)  z = Gemm(a, b, c) }");
  const auto plan = [&](const std::vector<Shape>& out) {
    return PlanOf(graph, 4,
                  {Pinned("y", {{1, 4}, {4, 1}}, out), Pinned("z", {{1, 4}, {4, 1}, {1}}, out)});
  };
  EXPECT_THAT(TransferKinds(plan({})), ElementsAre("all_reduce", "all_reduce"));
  EXPECT_EQ(BytesTransferred(plan({})), 2 * 2 * 3 * 8 * 6 * 4);
  EXPECT_THAT(TransferKinds(plan({{4, 1}})), ElementsAre("reduce_scatter", "reduce_scatter"));
  EXPECT_EQ(BytesTransferred(plan({{4, 1}})), 2 * 3 * 8 * 6 * 4);
  ExpectAsUnsharded(graph, plan({{4, 1}}));
}

TEST(Composition, HasPartsThatCanBePinned) {
  const Graph graph =
      Parse("(float[4,4] x, float[4] c) => (y) { y = Gemm <transB = 1> (x, x, c) }");
  const pb::Plan plan =
      PlanOf(graph, 4, {Pinned("y/bias", {{1, 4}, {4}}), Pinned("y", {{2, 1}, {2, 1}, {2}})});
  EXPECT_EQ(StrategyText(plan.ops(1)), "((2,1),(1,2))");
  EXPECT_EQ(StrategyText(plan.ops(2)), "((1,4),(4))");
  ExpectAsUnsharded(graph, plan);
}

TEST(Units, KeepHeadsWholeSoThatTheReshapeMovesNothing) {
  const Graph graph = Parse(R"((float[2,8] x, float[8,48] w) => (y) <int64[3] s = {2, 12, 4}> {
    q = MatMul(x, w)  y = Reshape(q, s) })");
  for (const int ranks : {5, 8}) {
    const pb::Plan plan =
        PlanOf(graph, ranks, {Pinned("q", {{1, 1}, {1, ranks}}), Pinned("y", {{1, ranks}})});
    EXPECT_THAT(plan.transfers(), IsEmpty());
    ExpectAsUnsharded(graph, plan);
  }
}

TEST(Modes, ChooseForOperatorsWithoutAStrategy) {
  const std::vector pins = {Pinned("up", {{1, 1}, {1, 4}})};
  const pb::Plan alone = PlanOf(Layer(), {4, Mode::kStandAlone, pins});
  EXPECT_EQ(alone.ops(0).repeat(), 4);
  EXPECT_THAT(alone.warnings(), ElementsAre(HasSubstr("ignores strategies")));
  const pb::Plan by_batch = PlanOf(Layer(), {4, Mode::kDataParallel, pins});
  EXPECT_EQ(StrategyText(by_batch.ops(0)), "((4,1),(1,1))");
  EXPECT_THAT(by_batch.transfers(), IsEmpty());
  const pb::Plan semi = PlanOf(Layer(), {4, Mode::kSemiAutoParallel, pins});
  EXPECT_EQ(StrategyText(semi.ops(0)), "((1,1),(1,4))");
  EXPECT_EQ(StrategyText(semi.ops(1)), "((4,1),(1,1))");
}

}  // namespace
}  // namespace partita
