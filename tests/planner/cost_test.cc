// Prices against figures that were worked out on paper, and what the plan records for the engine.
#include "planner/cost/cost.h"

#include <gmock/gmock.h>

#include "engine/evaluate.h"
#include "planner/lower/lower.h"
#include "planner/prepare/passes.h"
#include "planner/search/search.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

// f32[16,8] on 4 ranks: 512 bytes, and 128 in a shard. Copying is free. Within a host a transfer
// takes 1000 s, 100 s for each message and 1 s for each byte, and between hosts ten times that.
double SecondsToMove(const Layout& from, const Layout& to, int ranks_per_host = 0) {
  const Machine machine = {.cache_bytes_per_second = 1e30,
                           .within_host = {1000, 100, 1},
                           .between_hosts = {10000, 1000, 0.1},
                           .ranks_per_host = ranks_per_host};
  return RouteSeconds(machine, {"x", {DType::kFloat32, {16, 8}}}, from, to);
}

TEST(TransferPrice, IsItsLatencyItsMessagesAndItsBytes) {
  const Axes all = {{4, 1}};
  const Layout whole = WholeLayout(2);
  const Layout rows = {{MakeCut(16, all), {}}};
  const Layout columns = {{{}, MakeCut(8, all)}};
  const Layout shuffled = {{MakeCut(16, {{2, 1}, {2, 2}}), {}}};
  const Layout partial = {whole.dims, all};
  Layout with_halo = rows;
  with_halo.dims[0].halo = Reach{16, 1, -1, 1};

  EXPECT_EQ(SecondsToMove(whole, rows), 0);
  EXPECT_DOUBLE_EQ(SecondsToMove(rows, whole), 1000 + 300 + 384);
  EXPECT_DOUBLE_EQ(SecondsToMove(rows, columns), 1000 + 300 + 96);
  EXPECT_DOUBLE_EQ(SecondsToMove(rows, shuffled), 1000 + 100 + 128);
  EXPECT_DOUBLE_EQ(SecondsToMove(partial, rows), 1000 + 300 + 384);
  EXPECT_DOUBLE_EQ(SecondsToMove(partial, whole), 1000 + 600 + 768);
  EXPECT_DOUBLE_EQ(SecondsToMove(rows, with_halo), 1000 + 200 + 64);  // A row from either side.

  EXPECT_DOUBLE_EQ(SecondsToMove(rows, whole, 1), 10000 + 3000 + 3840);
  // On two hosts, one of the three shards that a rank gathers crosses the network to it.
  EXPECT_DOUBLE_EQ(SecondsToMove(rows, whole, 2), 10000 + (1000 + 1280) + (200 + 256));
}

TEST(LoadPrice, IsOnlyForRepeatsAndForShortStretches) {
  const Machine machine;
  Value value = {"x", {DType::kFloat32, {4096, 64}}};
  const auto seconds = [&](const Layout& layout) { return LoadSeconds(machine, value, layout, 4); };
  const Layout rows = {{MakeCut(4096, {{4, 1}}), {}}};
  const Layout columns = {{{}, MakeCut(64, {{4, 1}})}};
  const double of_a_weight = seconds(WholeLayout(2));
  value.for_one_run = true;
  EXPECT_EQ(seconds(rows), 0);
  EXPECT_GT(seconds(columns), 0);
  EXPECT_GT(of_a_weight, 0);
  EXPECT_GT(seconds(WholeLayout(2)), 100 * of_a_weight);
  EXPECT_LT(seconds(WholeLayout(2)), RouteSeconds(machine, value, rows, WholeLayout(2)));
}

TEST(LoadPrice, OfACallersTensorIsACopyUnlessTheShardIsInOnePiece) {
  const Machine machine;
  const Value value = {.name = "x", .type = {DType::kFloat32, {4096, 4096}}, .borrowed = true};
  const double reading = 4096.0 * 1024 * 4 / machine.memory_bytes_per_second;
  EXPECT_EQ(LoadSeconds(machine, value, {{MakeCut(4096, {{4, 1}}), {}}}, 4), 0);
  EXPECT_GT(LoadSeconds(machine, value, {{{}, MakeCut(4096, {{4, 1}})}}, 4), 2 * reading);
}

TEST(Plan, SaysWhetherAReductionWorksByHosts) {
  const Graph graph = Parse("(float[8,8] x, float[8,8] w) => (y) { y = MatMul(x, w) }");
  const auto by_hosts = [&](const Machine& machine) {
    const std::vector pins = {Pinned("y", {{1, 4}, {4, 1}})};
    return PlanOf(graph, {.ranks = 4, .strategies = pins, .machine = machine})
        .transfers(0)
        .by_hosts();
  };
  EXPECT_FALSE(by_hosts({}));
  EXPECT_FALSE(by_hosts({.ranks_per_host = 1}));
  EXPECT_TRUE(by_hosts({.ranks_per_host = 2}));
  EXPECT_TRUE(by_hosts({.ranks_per_host = 1, .scattered = true}));
}

TEST(Plan, PacksAConstantIfItsLargestShardIsWideAndOnlyProductsReadIt) {
  const auto is_packed = [](int64_t columns, bool also_negated) {
    Graph graph;
    const ValueId x = graph.AddInput("x", {DType::kFloat32, {3, 200}});
    const ValueId w = graph.AddConstant("w", InMemory(Ones({200, columns})));
    graph.AddOutput("y", graph.Apply("MatMul", "y", {x, w}));
    std::vector pins = {Pinned("y", {{1, 1}, {1, 2}})};
    if (also_negated) {
      graph.AddOutput("z", graph.Apply("Neg", "z", {w}));
      pins.push_back(Pinned("z", {{1, 2}}));
    }
    const pb::Plan plan = PlanOf(graph, 2, pins);
    ExpectAsUnsharded(graph, plan);
    return std::ranges::any_of(plan.tensors(), &pb::Tensor::packed);
  };
  EXPECT_FALSE(is_packed(30, false));
  EXPECT_TRUE(is_packed(31, false));
  EXPECT_FALSE(is_packed(64, true));
}

// Both pools reach equally far, but one has three taps and the other two.
TEST(Search, PricesNodesApartThatDifferOnlyInAnAttribute) {
  const PlanOptions options = {.ranks = 2};
  Preparation work = {Parse(R"((float[4,8,500] x) => (y, z) {
      y = MaxPool <kernel_shape = [3]> (x)  z = MaxPool <kernel_shape = [2], dilations = [2]> (x) })"),
                      options, EvaluateNode};
  Prepare(work);
  const Search search(work.graph, {.ranks = 2});
  EXPECT_DOUBLE_EQ(search.best().seconds,
                   Lower(work.graph, search.best().placements, 2, {}).predicted_seconds());
}

}  // namespace
}  // namespace partita
