// Redistribution and memory, as they show in a plan.
#include "planner/lower/arena.h"
#include "planner/redistribution.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Layout Cuts(const Shape& shape, const std::vector<Axes>& dims, const Axes& partial = {}) {
  Layout layout = {.partial = partial};
  for (size_t d = 0; d < shape.size(); ++d) layout.dims.push_back(MakeCut(shape[d], dims[d]));
  return layout;
}

TEST(Route, NamesThePatternAndMovesOnlyWhatIsLacking) {
  const Shape shape = {8, 8};
  const Axis a = {2, 2};
  const Axis b = {2, 1};
  using Hops = std::vector<std::pair<Pattern, int64_t>>;
  const auto route = [&](const std::vector<Axes>& from, const Axes& partial,
                         const std::vector<Axes>& to) {
    Hops hops;
    for (const Hop& hop : Route(shape, Cuts(shape, from, partial), Cuts(shape, to))) {
      hops.emplace_back(hop.pattern, 0);
      for (int rank = 0; rank < 4; ++rank) hops.back().second += ElementsReceived(shape, hop, rank);
    }
    return hops;
  };
  using enum Pattern;
  EXPECT_THAT(route({{a}, {b}}, {}, {{a}, {b}}), IsEmpty());
  EXPECT_EQ(route({{a}, {}}, {}, {{a, b}, {}}), (Hops{{kSlice, 0}}));
  EXPECT_EQ(route({{a, b}, {}}, {}, {{a}, {}}), (Hops{{kAllGather, 64}}));
  EXPECT_EQ(route({{a, b}, {}}, {}, {{}, {a, b}}), (Hops{{kAllToAll, 48}}));
  EXPECT_EQ(route({{a}, {b}}, {}, {{b}, {a}}), (Hops{{kPermute, 32}}));
  EXPECT_EQ(route({{a}, {}}, {}, {{b}, {}}), (Hops{{kExchange, 64}}));
  EXPECT_EQ(route({{a}, {}}, {b}, {{a}, {}}), (Hops{{kAllReduce, 128}}));
  EXPECT_EQ(route({{a}, {}}, {b}, {{a}, {b}}), (Hops{{kReduceScatter, 64}}));
  EXPECT_EQ(route({{}, {}}, {b}, {{a}, {}}), (Hops{{kSlice, 0}, {kAllReduce, 128}}));
  EXPECT_EQ(route({{}, {}}, {{4, 1}}, {{a}, {}}), (Hops{{kReduceScatter, 128}, {kAllReduce, 128}}));
  EXPECT_EQ(route({{a}, {}}, {b}, {{}, {a, b}}), (Hops{{kReduceScatter, 64}, {kExchange, 48}}));
}

TEST(Lower, ConvertsOnceForEachLayout) {
  const Graph graph = Parse("(float[4,4] x) => (b, c) { a = Relu(x)  b = Exp(a)  c = Erf(a) }");
  const pb::Plan plan = PlanOf(graph, 4, {Pinned("a", {{4, 1}}), Pinned("[bc]", {{1, 4}})});
  EXPECT_THAT(TransferKinds(plan), ElementsAre("all_to_all"));
}

TEST(Arena, HoldsOnlyWhatIsAliveTogether) {
  const int64_t bytes = int64_t{32} * 32 * 4;
  const auto arena = [](const std::string& body, int fusion = 0) {
    return PlanOf(Parse("(float[32,32] x) => (y) {" + body + "}"), {.fusion = {.level = fusion}})
        .arena_bytes();
  };
  EXPECT_EQ(
      arena("a = MatMul(x, x) b = MatMul(a, x) c = MatMul(b, x) d = MatMul(c, x) y = Relu(d)"),
      2 * bytes);
  EXPECT_EQ(arena("a = Relu(x) b = Exp(a) c = Add(b, b) y = Relu(c)"), bytes);
  EXPECT_EQ(arena("a = Relu(x) t = Transpose(a) y = MatMul(t, x)"), bytes);
  // The view keeps `a` alive, and its sum with `a` cannot be made in place.
  EXPECT_EQ(arena("a = Relu(x) t = Transpose(a) b = Add(a, t) y = Relu(b)"), 2 * bytes);
  // A fusion may write over a residual, but not over what its product reads.
  EXPECT_EQ(
      arena("a = MatMul(x, x) b = MatMul(x, x) c = Relu(b) d = Add(c, a) y = MatMul(d, x)", 2),
      bytes);
  EXPECT_EQ(arena("a = MatMul(x, x) b = MatMul(a, x) c = Add(b, a) y = MatMul(c, x)", 2),
            2 * bytes);
}

TEST(Arena, GivesEachBlockTheLowestPlaceThatIsFreeForItsLife) {
  struct Block {
    int64_t offset, bytes;
    int first, last;
  };
  for (int seed = 0; seed < SeedCount(40); ++seed) {
    Dice dice(seed);
    const auto steps = static_cast<int>(dice.Roll(1, 40));
    Arena arena(steps);
    std::vector<Block> placed;
    for (int count = 0; count < 50; ++count) {
      Block block = {0, dice.Roll(1, 9), static_cast<int>(dice.Roll(0, steps - 1)), 0};
      block.last = static_cast<int>(dice.Roll(block.first, steps - 1));
      const auto collides = [&](const Block& other) {
        return other.first <= block.last && block.first <= other.last &&
               other.offset < block.offset + block.bytes &&
               block.offset < other.offset + other.bytes;
      };
      while (std::ranges::any_of(placed, collides)) ++block.offset;
      ASSERT_EQ(arena.Place(block.bytes, block.first, block.last), block.offset) << "seed " << seed;
      placed.push_back(block);
    }
  }
}

TEST(Arena, NeverWritesOverWhatAViewStillReads) {
  const Graph graph = Parse(R"((float[2,2] x) => (y) {
    a = Relu(x)  t = Transpose(a)  b = Add(a, a)  c = Add(b, x)  y = Sub(c, t) })");
  EXPECT_THAT(Execute(PlanOf(graph, 1), {{"x", Arange({2, 2})}}).outputs[0].ToVector<float>(),
              ElementsAre(0, 1, 5, 6));
}

}  // namespace
}  // namespace partita
