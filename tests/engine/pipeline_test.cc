// Any staging gives the numbers of one process.
#include "proto/pipeline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "graph/passes/gradient.h"
#include "planner/show/text.h"
#include "tensor/error.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

using testing::HasSubstr;

PlanOptions RandomStaging(Dice& dice) {
  const int ranks = static_cast<int>(dice.Roll(2, 8));
  return {.ranks = ranks,
          .mode = dice.Pick<Mode>({Mode::kAutoParallel, Mode::kAutoParallel, Mode::kDataParallel}),
          .machine = {.ranks_per_host = dice.Pick<int>({0, 1, 2})},
          .pipeline_stages = static_cast<int>(dice.Roll(1, std::min(ranks, 4))),
          .micro_batches = static_cast<int>(dice.Roll(1, 5))};
}

// Layers with skips over several stages, shared weights and dropout, and a step of training.
Graph RandomNetwork(Dice& dice) {
  Graph graph;
  const int64_t width = dice.Roll(3, 9);
  const Shape shape = {dice.Roll(2, 11), dice.Roll(1, 3), width};
  std::vector<ValueId> layers = {graph.AddInput("x", {DType::kFloat32, shape})};
  std::vector<ValueId> weights;
  const auto apply = [&](const char* op, const std::vector<ValueId>& operands,
                         Attributes attributes = {}) {
    return graph.Apply(op, fmt::format("{}{}", op, graph.nodes.size()), operands,
                       std::move(attributes));
  };
  for (int64_t depth = dice.Roll(2, 7); depth > 0; --depth) {
    if (weights.empty() || !dice.OneIn(4)) {
      weights.push_back(
          graph.AddInput(fmt::format("w{}", weights.size()), {DType::kFloat32, {width, width}}));
      graph.inputs.back().kept = true;
      graph.inputs.back().batch = false;
    }
    ValueId weight = dice.OneIn(3) ? dice.Pick(weights) : weights.back();
    if (dice.OneIn(3)) weight = apply("Transpose", {weight});
    ValueId y = apply(dice.Pick<const char*>({"Tanh", "Sigmoid", "Softmax"}),
                      {apply("MatMul", {layers.back(), weight})});
    if (dice.OneIn(4)) y = apply("Dropout", {y}, {{"training_mode", 1}, {"seed", depth}});
    if (dice.OneIn(2)) y = apply("Add", {y, dice.Pick(layers)});
    layers.push_back(y);
  }
  const ValueId loss = apply(dice.Pick<const char*>({"ReduceMean", "ReduceSum"}),
                             {apply("Mul", {layers.back(), dice.Pick(layers)})}, {{"keepdims", 0}});
  graph.AddOutput("loss", loss);
  if (dice.OneIn(2)) graph.AddOutput("layer", dice.Pick(layers));
  weights.push_back(layers[0]);
  const std::vector<ValueId> gradients = RequestGradients(graph, "grad", {loss}, weights, 0, {});
  graph.AddOutput("dx", gradients.back());
  std::optional<ValueId> norm;
  for (size_t w = 0; w + 1 < weights.size() && dice.OneIn(2); ++w) {
    const ValueId own = apply("ReduceL2", {gradients[w]}, {{"keepdims", 0}});
    norm = norm ? apply("Max", {*norm, own}) : own;
  }
  for (size_t w = 0; w + 1 < weights.size(); ++w) {
    const ValueId step = norm ? apply("Mul", {gradients[w], apply("Tanh", {*norm})}) : gradients[w];
    if (dice.OneIn(3)) graph.AddOutput(fmt::format("d{}", w), gradients[w]);
    graph.AddOutput(fmt::format("new{}", w), apply("Sub", {weights[w], step}), w + 1);
  }
  return graph;
}

TEST(Pipeline, AnyGraphGivesTheValuesOfOneRank) {
  int staged = 0;
  int cut = 0;
  for (int seed = 0; seed < std::max(SeedCount(1200), 300) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Graph graph = RandomGraph(dice, static_cast<int>(dice.Roll(2, 10)));
    PlanOptions options = RandomStaging(dice);
    pb::Plan plan;
    try {
      plan = PlanOf(graph, options);
    } catch (const StrategyError& error) {
      EXPECT_THAT(error.what(), HasSubstr("mixes the rows of the batch"));
      options.micro_batches = kAutomatic;
      plan = PlanOf(graph, options);
    }
    SCOPED_TRACE(PlanTable(plan));
    ExpectAsUnsharded(graph, plan);
    staged += plan.stages_size() > 1 ? 1 : 0;
    cut += plan.micro_batches() > 1 ? 1 : 0;
  }
  EXPECT_GT(staged, 100);
  EXPECT_GT(cut, 30);
}

TEST(Pipeline, TrainingGivesTheLossesGradientsAndWeightsOfOneRank) {
  int uneven = 0;
  for (int seed = 0; seed < std::max(SeedCount(150), 60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Graph graph = RandomNetwork(dice);
    const pb::Plan plan = PlanOf(graph, RandomStaging(dice));
    SCOPED_TRACE(PlanTable(plan));
    ExpectAsUnsharded(graph, plan);
    uneven += plan.pipeline().smaller_tensors().empty() ? 0 : 1;
  }
  EXPECT_GT(uneven, 10);
}

TEST(Pipeline, TransfersInTheBackgroundGiveTheSameValues) {
  std::set<std::string> kinds;
  const auto seeds = [&] { return std::max(SeedCount(400), kinds.size() < 4 ? 400 : 0); };
  for (int seed = 0; seed < seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const int ranks = dice.Pick<int>({2, 3, 4, 6, 12});
    const Graph graph = dice.OneIn(4) ? RandomNetwork(dice) : RandomGraph(dice, 16);
    const bool trains = std::ranges::any_of(graph.nodes, IsGradientRequest);
    const pb::Plan plan = PlanOf(
        graph, {.ranks = ranks,
                .mode = Mode::kSemiAutoParallel,
                .strategies =
                    trains ? std::vector<StrategyEntry>() : RandomStrategies(dice, graph, ranks, 5),
                .machine = {.between_hosts = {0, 0, 1e6}, .merged_bytes = 0, .ranks_per_host = 1}});
    SCOPED_TRACE(PlanTable(plan));
    ExpectAsUnsharded(graph, plan);
    for (const pb::Step& step : plan.steps()) {
      if (step.ends_before() > 0)
        kinds.insert(pb::Transfer::Kind_Name(plan.transfers(step.index()).kind()));
    }
  }
  EXPECT_THAT(kinds,
              testing::IsSupersetOf({"all_gather", "all_reduce", "reduce_scatter", "exchange"}));
}

}  // namespace
}  // namespace partita
