// The search against exhaustive enumeration, on random small graphs.
#include "planner/search/search.h"

#include <cmath>

#include "engine/evaluate.h"
#include "planner/lower/lower.h"
#include "planner/prepare/passes.h"
#include "planner/search/messages.h"
#include "planner/show/text.h"
#include "planner/strategy/resolve.h"
#include "planner/strategy/strategy_file.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

// Slow kernels and quick links make cuts worth their transfers even for small tensors.
Machine RandomMachine(Dice& dice) {
  const auto rate = [&] { return std::pow(10.0, static_cast<double>(dice.Roll(6, 9))); };
  return {.matrix_flops_per_second = rate(),
          .vector_ops_per_second = rate(),
          .memory_bytes_per_second = rate(),
          .within_host = {1e-6 * static_cast<double>(dice.Roll(0, 9)), 1e-7, 10 * rate()},
          .ranks_per_host = dice.Pick<int>({0, 0, 2})};
}

struct Case {
  explicit Case(int seed, int most_nodes) : dice(seed) {
    options.ranks = dice.Pick<int>({2, 3, 4, 4, 5, 6, 8});
    options.machine = RandomMachine(dice);
    graph = RandomGraph(dice, static_cast<int>(dice.Roll(2, most_nodes)), 4);
    if (dice.OneIn(5)) {
      graph.inputs[0].layout = WholeLayout(graph.type(0).shape.size());
      graph.inputs[0].layout->dims[0] = MakeCut(graph.type(0).shape[0], {{options.ranks, 1}});
    }
    std::vector<StrategyEntry> pins = RandomStrategies(dice, graph, options.ranks, 2);
    if (seed % 2 == 0) pins.clear();
    const PlanOptions unfused = {
        .ranks = options.ranks, .strategies = pins, .fusion = {.level = 0}};
    Preparation work = {std::move(graph), unfused, EvaluateNode};
    Prepare(work);
    graph = std::move(work.graph);
  }

  pb::Plan Lowered(const std::vector<Placement>& placements) const {
    return Lower(graph, placements, options.ranks, options.machine);
  }

  Dice dice;
  Graph graph;
  SearchOptions options;
};

// Visits every choice on every mesh, unless there are more than `most`.
bool Enumerate(const Search& search, double most,
               const std::function<void(const Problem&, const Choice&)>& visit) {
  double count = 0;
  for (const Problem& problem : search.problems()) {
    double choices = 1;
    for (size_t node = 0; node < problem.size(); ++node) choices *= problem.candidates(node);
    count += choices;
  }
  if (count > most) return false;
  for (const Problem& problem : search.problems()) {
    Choice choice(problem.size());
    for (size_t node = 0; node < choice.size();) {
      visit(problem, choice);
      for (node = 0; node < choice.size() && ++choice[node] == problem.candidates(node); ++node) {
        choice[node] = 0;
      }
    }
  }
  return true;
}

TEST(Search, EqualsExhaustiveEnumerationWithAndWithoutPins) {
  const int seeds = SeedCount(600);
  int enumerated = 0;
  int with_transfers = 0;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    const Case test(seed, 7);
    const Search search(test.graph, test.options);
    double least = kNoCost;
    if (!Enumerate(search, 1e5, [&](const Problem& problem, const Choice& choice) {
          least = std::min(least, problem.Cost(choice));
        })) {
      continue;
    }
    const pb::Plan plan = test.Lowered(search.best().placements);
    EXPECT_NEAR(plan.predicted_seconds(), least, 1e-9 * least);
    EXPECT_EQ(search.gap(), 0);
    ++enumerated;
    with_transfers += plan.transfers().empty() ? 0 : 1;
  }
  EXPECT_GT(enumerated, seeds / 2);
  EXPECT_GT(with_transfers, seeds / 4);
}

// Pins about half of the nodes, each to one of its candidates on one of the meshes.
std::vector<StrategyEntry> PinsFromCandidates(Dice& dice, const Graph& graph, int ranks) {
  const Candidates candidates(graph, ranks, /*ranks_per_host=*/0);
  const Axes mesh = dice.Pick(candidates.meshes());
  Strategy uncut;
  for (const Axis& axis : mesh) {
    uncut.device_matrix.push_back(axis.size);
    uncut.alias_name.push_back(std::to_string(axis.stride));
  }
  std::vector<StrategyEntry> pins;
  for (size_t n = 0; n < graph.nodes.size(); ++n) {
    if (dice.OneIn(2)) continue;
    std::vector<DimStrategy> factors;
    for (const FactorCut& cut : dice.Pick(candidates.On(mesh, n))) {
      DimStrategy& factor = factors.emplace_back();
      for (const Axis& axis : mesh) {
        const auto spans = [&](const Axis& merged) {
          return axis.stride >= merged.stride && axis.stride < merged.stride * merged.size;
        };
        if (std::ranges::any_of(cut.axes, spans))
          factor.axes.push_back(std::to_string(axis.stride));
      }
    }
    pins.push_back({graph.nodes[n].name, uncut});
    pins.back().strategy.inputs = StrategiesOf(graph.nodes[n].rule.inputs, factors);
  }
  return pins;
}

// This plans whole programs, so it also covers the passes that treat pinned nodes differently.
TEST(Search, IsNeverPredictedSlowerThanUnderRandomPinsFromItsCandidates) {
  int slower = 0;
  const int seeds = SeedCount(300);
  for (int seed = 0; seed < seeds; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Graph graph = RandomGraph(dice, static_cast<int>(dice.Roll(1, 12)), 16);
    PlanOptions options = {.ranks = dice.Pick<int>({2, 3, 4, 6, 8, 16})};
    if (dice.OneIn(2)) options.machine = RandomMachine(dice);
    options.machine.ranks_per_host = 0;
    const pb::Plan automatic = PlanOf(graph, options);
    options.strategies = PinsFromCandidates(dice, graph, options.ranks);
    const pb::Plan pinned = PlanOf(graph, options);
    // A pin gives its neighbours further candidates, which can spare a view a few nanoseconds.
    EXPECT_LE(automatic.predicted_seconds(), pinned.predicted_seconds() + 1e-8)
        << PlanTable(automatic) << PlanTable(pinned);
    slower += pinned.predicted_seconds() > 1.01 * automatic.predicted_seconds() ? 1 : 0;
  }
  EXPECT_GT(slower, seeds / 2);
}

TEST(Search, StaysUnderALimitAndItsBoundHolds) {
  const int seeds = SeedCount(400);
  int binding = 0;
  int fitted = 0;
  for (int seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Case test(seed, 4);
    const Search unlimited(test.graph, test.options);
    std::vector<std::pair<int64_t, double>> plans;
    Enumerate(unlimited, 1000, [&](const Problem& problem, const Choice& choice) {
      const pb::Plan plan = test.Lowered(problem.Placements(choice));
      EXPECT_NEAR(plan.predicted_seconds(), problem.Cost(choice), 1e-9 * problem.Cost(choice));
      if (plan.peak_memory_bytes() < unlimited.best().peak_bytes) {
        plans.emplace_back(plan.peak_memory_bytes(), plan.predicted_seconds());
      }
    });
    if (plans.empty()) continue;
    ++binding;
    const int64_t limit = test.options.memory_limit = test.dice.Pick(plans).first;
    const Search search(test.graph, test.options);
    const pb::Plan plan = test.Lowered(search.best().placements);
    EXPECT_EQ(plan.peak_memory_bytes(), search.best().peak_bytes);
    if (plan.peak_memory_bytes() > limit) continue;
    ++fitted;
    for (const auto& [bytes, seconds] : plans) {
      if (bytes > limit) continue;
      EXPECT_LE(plan.predicted_seconds(), seconds * (1 + search.gap() + 1e-8));
    }
  }
  RecordProperty("fitted", fmt::format("{} of {}", fitted, binding));
  EXPECT_GT(binding, seeds / 10);
  EXPECT_GE(fitted, 0.9 * binding);
}

TEST(Search, NeverReturnsAPlanOverTheLimitAndTheLeastFoundCanBeHad) {
  for (int seed = 0; seed < SeedCount(60) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Graph graph = RandomGraph(dice, 8, 4);
    PlanOptions options = {
        .ranks = 2 + (seed % 7), .machine = RandomMachine(dice), .memory_limit = {-1}};
    const std::string error = ErrorOf([&] { PlanOf(graph, options); });
    ASSERT_THAT(error, testing::HasSubstr("the least found is"));
    options.memory_limit.bytes = std::stoll(error.substr(error.find('(') + 1));
    EXPECT_LE(PlanOf(graph, options).peak_memory_bytes(), options.memory_limit.bytes);
  }
}

TEST(Search, GivesRightAndRepeatablePlansThatTheirSavedStrategiesReproduce) {
  const Scratch scratch;
  for (int seed = 0; seed < SeedCount(400) && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const Graph graph = RandomGraph(dice, static_cast<int>(dice.Roll(1, 10)));
    PlanOptions options = {.ranks = 1 + (seed % 16), .machine = RandomMachine(dice)};
    if (dice.OneIn(2)) options.search_mode = SearchMode::kShardingPropagation;
    options.strategies = RandomStrategies(dice, graph, options.ranks, 2);
    const Planner planner(graph, options, EvaluateNode);
    ExpectAsUnsharded(graph, planner.plan());
    EXPECT_TRUE(PlanOf(graph, options).SerializeAsString() == planner.plan().SerializeAsString());

    options.strategies =
        ReadStrategyFile(scratch.Write("saved", StrategyFileText(planner.Strategies())));
    options.mode = Mode::kSemiAutoParallel;
    pb::Plan expected = planner.plan();
    expected.set_mode("semi_auto_parallel");
    expected.clear_optimality_gap();
    expected.clear_some_cuts_untried();
    for (pb::Op& op : *expected.mutable_ops()) op.set_pinned(true);
    pb::Plan again = PlanOf(graph, options);
    *again.mutable_warnings() = expected.warnings();
    EXPECT_EQ(again.DebugString(), expected.DebugString());
  }
}

TEST(Minimum, IsExactByEliminationAndBoundedByMessages) {
  const std::vector<int> sizes = {3, 2, 4, 1, 3, 3};
  int gaps = 0;
  for (int seed = 0; seed < 50; ++seed) {
    Dice dice(seed);
    std::vector<Scope> scopes;
    std::vector<CostTable> tables;
    for (size_t a = 0; a < sizes.size(); ++a) {
      for (size_t b = a + 1; b < sizes.size(); ++b) {
        scopes.push_back({a, b});
        tables.push_back({{a, b}, std::vector<double>(sizes[a] * sizes[b])});
        for (double& cost : tables.back().costs) cost = static_cast<double>(dice.Roll(0, 99));
      }
    }
    const auto cost = [&](const std::vector<int>& x) {
      double sum = 0;
      for (const auto& [scope, costs] : tables)
        sum += costs[(x[scope[0]] * sizes[scope[1]]) + x[scope[1]]];
      return sum;
    };
    double least = kNoCost;
    for (int code = 0; code < 216; ++code) {
      least = std::min(least,
                       cost({code % 3, code / 3 % 2, code / 6 % 4, 0, code / 24 % 3, code / 72}));
    }
    const Minimum exact = Eliminate(sizes, tables, ScheduleOf(sizes, scopes, 216), Choice(6));
    EXPECT_EQ(exact.cost, least);
    EXPECT_EQ(cost(exact.assignment), least);

    MessagePassing messages(sizes, scopes);
    const double bound = messages.Raise(tables, 50, kNoCost);
    EXPECT_LE(bound, least + 1e-9);
    EXPECT_GT(bound, 0.6 * least);
    gaps += bound < least - 1e-6 ? 1 : 0;

    const Schedule narrow = ScheduleOf(sizes, scopes, 12);
    EXPECT_FALSE(narrow.given.empty());
    const Minimum guessed = Eliminate(sizes, tables, narrow, messages.Guess(tables));
    EXPECT_EQ(guessed.cost, cost(guessed.assignment));
    EXPECT_LE(guessed.cost, cost(messages.Guess(tables)));
    EXPECT_EQ(Eliminate(sizes, tables, narrow, exact.assignment).cost, least);
  }
  EXPECT_GT(gaps, 0);
}

TEST(SavedStrategy, TellsApartNodesWhoseNamesClashOrLookLikeGlobs) {
  const Graph graph = Parse(R"((float[8,8] x) => (d) {
    [same] a = Gemm(x, x)  [same] b = Gemm(a, x)  [a] c = Relu(b)  ["[*]"] d = Relu(c) })");
  const std::vector pins = {Pinned("b", {{1, 2}, {2, 1}}), Pinned("c", {{1, 2}})};
  const Planner planner(graph, {2, Mode::kSemiAutoParallel, pins}, EvaluateNode);
  const pb::Plan again = PlanOf(graph, 2, planner.Strategies());
  EXPECT_EQ(PlanTable(again), PlanTable(planner.plan()));
}

}  // namespace
}  // namespace partita
