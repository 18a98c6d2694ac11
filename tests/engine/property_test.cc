#include <cstdlib>
#include <set>

#include "planner/show/text.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

// Execute() holds each run's bytes and memory against its plan.
TEST(Property, ShardedEqualsUnsharded) {
  const int seeds = SeedCount(3000);
  std::set<std::string> kinds;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const int ranks = 1 + (seed % 16);
    const Graph graph = RandomGraph(dice, static_cast<int>(dice.Roll(1, 8)));
    const pb::Plan plan = PlanOf(graph, ranks, RandomStrategies(dice, graph, ranks, 5));
    SCOPED_TRACE(PlanTable(plan));
    ExpectAsUnsharded(graph, plan);
    for (const std::string& kind : TransferKinds(plan)) kinds.insert(kind);
  }
  EXPECT_THAT(kinds, testing::UnorderedElementsAre("all_gather", "all_reduce", "reduce_scatter",
                                                   "all_to_all", "permute", "exchange"));
}

TEST(Property, MergedTransfersGiveTheSameValues) {
  std::set<std::string> merged;
  const auto seeds = [&] { return std::max(SeedCount(600), merged.size() < 3 ? 300 : 0); };
  for (int seed = 0; seed < seeds() && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const int ranks = dice.Pick<int>({2, 3, 4, 6});
    const Graph graph = RandomGraph(dice, 24);
    PlanOptions options = {.ranks = ranks,
                           .mode = Mode::kSemiAutoParallel,
                           .strategies = RandomStrategies(dice, graph, ranks, 5),
                           .machine = {.merged_bytes = dice.Pick<double>({1000, 1e6}),
                                       .ranks_per_host = ranks > 3 ? 2 : 1}};
    const pb::Plan plan = PlanOf(graph, options);
    SCOPED_TRACE(PlanTable(plan));
    ExpectAsUnsharded(graph, plan);
    for (const pb::Step& step : plan.steps()) {
      if (step.merge() != 0)
        merged.insert(pb::Transfer::Kind_Name(plan.transfers(step.index()).kind()));
    }
  }
  EXPECT_THAT(merged, testing::UnorderedElementsAre("all_gather", "all_reduce", "reduce_scatter"));
}

}  // namespace
}  // namespace partita
