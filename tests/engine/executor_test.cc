#include "engine/executor.h"

#include "collectives/control.h"
#include "collectives/threads.h"
#include "launch/command/check.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

void ExpectValues(Communicator& comm, const ShardedTensor& tensor, const Floats& expected) {
  const Tensor whole = GatherWhole(comm, tensor);
  if (comm.rank() == 0) {
    EXPECT_EQ(whole.ToVector<float>(), expected);
  }
}

Feed Counting(const Shape& shape, float first = 0) {
  return FeedFrom(InMemory(Arange(shape, first)));
}

TEST(Executor, NeverOverwritesAResultThatIsHeld) {
  const pb::Plan plan = PlanOf(Parse("(float[4] x) => (y) { y = Add(x, x) }"), 3);
  RunOnThreads(3, [&](Communicator& comm) {
    Executor executor(plan, comm);
    const auto first = executor.Run(executor.LoadInputs({{"x", Counting({4})}}));
    const auto second = executor.Run(first);
    ExpectValues(comm, first[0], {0, 2, 4, 6});
    ExpectValues(comm, second[0], {0, 4, 8, 12});
  });
}

TEST(Executor, TakesATensorFromAnotherPlanInItsLayout) {
  const Graph producer = Parse("(float[2,3] x) => (y) { y = Relu(x) }");
  RunOnThreads(3, [&](Communicator& comm) {
    std::vector<ShardedTensor> kept;
    {
      Executor first(PlanOf(producer, 3, {Pinned("y", {{1, 3}})}), comm);
      kept = first.Run(first.LoadInputs({{"x", Counting({2, 3}, -2)}}));
    }
    Graph consumer;
    const ValueId y = consumer.AddInput("y", kept[0].type, kept[0].layout);
    consumer.AddOutput("z", consumer.Apply("Mul", "z", {y, y}));
    Executor second(PlanOf(consumer, 3), comm);
    EXPECT_THAT(TransferKinds(second.plan()), ElementsAre("all_to_all"));
    ExpectValues(comm, second.Run(kept)[0], {0, 0, 0, 1, 4, 9});

    Executor other(PlanOf(producer, 3), comm);
    EXPECT_THAT(ErrorOf([&] { other.Run(kept); }), HasSubstr("cut (1,3), but the plan is for"));
  });
}

TEST(Executor, UpdatesStateInPlace) {
  Graph graph;
  const ValueId state = graph.AddInput("state", {DType::kFloat32, {4}});
  graph.AddOutput("next", graph.Apply("Add", "next", {state, state}), /*overwrites=*/0);
  const pb::Plan plan = PlanOf(graph, 2);
  EXPECT_EQ(plan.peak_memory_bytes(), 2 * 4);
  RunOnThreads(2, [&](Communicator& comm) {
    Executor executor(plan, comm);
    const auto inputs = executor.LoadInputs({{"state", Counting({4})}});
    for (int step = 0; step < 3; ++step)
      EXPECT_EQ(executor.Run(inputs)[0].buffer, inputs[0].buffer);
    ExpectValues(comm, inputs[0], {0, 8, 16, 24});
  });
}

TEST(Executor, OverwritesAnInputOnlyAfterItsLastReader) {
  Graph graph;
  const ValueId a = graph.AddInput("a", {DType::kFloat32, {2, 2}});
  const ValueId b = graph.AddInput("b", {DType::kFloat32, {2, 2}});
  graph.AddOutput("sum", graph.Apply("Add", "sum", {graph.Apply("Transpose", "t", {a}), b}), 0);
  graph.AddOutput("old_a", a, 1);
  graph.AddOutput("product", graph.Apply("Mul", "product", {a, b}));
  for (const int ranks : {1, 2, 3}) {
    const auto results =
        Execute(PlanOf(graph, ranks), {{"a", Arange({2, 2})}, {"b", Arange({2, 2}, 10)}}).outputs;
    EXPECT_THAT(results[0].ToVector<float>(), ElementsAre(10, 13, 13, 16));
    EXPECT_THAT(results[1].ToVector<float>(), ElementsAre(0, 1, 2, 3));
    EXPECT_THAT(results[2].ToVector<float>(), ElementsAre(0, 11, 24, 39));
  }
}

TEST(Executor, AsksAFeedForTheRanksBoxAlone) {
  const pb::Plan plan =
      PlanOf(Parse("(float[6,4] x) => (y) { y = Relu(x) }"), 6, {Pinned("y", {{3, 2}})});
  RunOnThreads(6, [&](Communicator& comm) {
    std::vector<Box> asked;
    Executor(plan, comm).LoadInputs({{"x", [&](const Box& box, const View&) {
                                        asked.push_back(box);
                                      }}});
    const int64_t rank = comm.rank();
    EXPECT_THAT(asked, ElementsAre(Box{{rank / 2 * 2, rank % 2 * 2}, {2, 2}}));
  });
}

TEST(Executor, ReportsOneRanksBadIndexOnAllWithoutLeavingAnyWaiting) {
  const pb::Plan plan = PlanOf(Parse(R"((int64[4] i) => (s) <float[2] t = {1, 2}> {
    g = Gather(t, i)  s = ReduceSum(g) })"),
                               4);
  const Tensor indices = Tensor::Of({DType::kInt64, {4}}, Shape{0, -2, 2, 1});
  RunOnThreads(4, [&](Communicator& comm) {
    Executor executor(plan, comm);
    const auto inputs = executor.LoadInputs({{"i", FeedFrom(InMemory(indices))}});
    EXPECT_THAT(
        ErrorOf([&] { Together(comm, [&] { executor.Run(inputs); }); }),
        HasSubstr("Gather \"g\": index 2 is out of range for a dimension of size 2 (rank 2"));
  });
}

TEST(Check, NamesTheFirstOperatorThatDiffers) {
  const auto program = [](const char* op) {
    return Parse(fmt::format(
        "(float[6] x) => (y) {{ a = Relu(x)  s = ReduceSum(a)  b = {}(a, s)  y = Add(b, b) }}",
        op));
  };
  const std::map<std::string, Feed> feeds = {{"x", Counting({6})}};
  RunOnThreads(3, [&](Communicator& comm) {
    PlanOptions unfused = {.ranks = 3, .mode = Mode::kDataParallel, .fusion = {.level = 0}};
    Executor executor(PlanOf(program("Add"), unfused), comm);
    unfused.ranks = 1;
    const auto inputs = executor.LoadInputs(feeds);
    const auto outputs = executor.Run(inputs);
    const auto check = [&](const char* op) {
      return CheckAgainstUnsharded(comm, executor, inputs, outputs, PlanOf(program(op), unfused),
                                   feeds, {});
    };
    EXPECT_EQ(check("Add"), 0);
    EXPECT_THAT([&] { check("Sub"); },
                testing::ThrowsMessage<std::runtime_error>(HasSubstr(
                    "the first operator that differs is Add \"b\" (6 elements, by up to 30)")));
    Executor fused(PlanOf(program("Add"), 3), comm);
    EXPECT_THAT(
        [&] {
          CheckAgainstUnsharded(comm, fused, inputs, outputs, PlanOf(program("Sub"), 1), feeds, {});
        },
        testing::ThrowsMessage<std::runtime_error>(
            HasSubstr("is Add \"y\" (6 elements, by up to 60); --no-fusion also")));
  });
}

}  // namespace
}  // namespace partita
