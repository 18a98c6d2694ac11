// Operators that work along a cut axis move little, and no rank holds the whole of it.
#include "tests/support/harness.h"

namespace partita {
namespace {

struct Along {
  std::string statement;     // Of x, which is [1,2,4096,2] and is cut 8 ways along its long axis.
  std::vector<Shape> other;  // The strategy of the other inputs.
  int64_t elements_moved;    // At most, over all ranks.
};

TEST(CutAxis, IsNeverGathered) {
  constexpr int64_t kElements = 2L * 4096 * 2;
  constexpr int64_t kFew = kElements / 10;
  const Shape cut = {1, 1, 8, 1};
  const std::vector<Along> cases = {
      {"y = Softmax <axis = 2> (x)", {}, kFew},
      {"y = LogSoftmax <axis = 2> (x)", {}, kFew},
      {"y = LayerNormalization <axis = 2> (x, gain)", {{8, 1}}, kFew},
      {"y = RMSNormalization <axis = 2> (x, gain)", {{8, 1}}, kFew},
      {"y = InstanceNormalization(x, pair, pair)", {{1}, {1}}, kFew},
      {"y = ArgMax <axis = 2> (x)", {}, kFew},
      {"y, i = TopK <axis = 2> (x, two)", {}, kFew},
      {"y = CumSum(x, two)", {}, kFew},
      {"y = Gather <axis = 2> (x, two)", {{1}}, kFew},
      {"y = Slice(x, two, end, two)", {}, kFew},
      {"y = Pad(x, pads)", {}, kFew},
      {"y = Concat <axis = 2> (x, x)", {cut}, 2 * kElements},
      {"y = Conv <pads = [2, 0, 2, 0]> (x, filters)", {{1, 1, 1, 1}}, kFew},
      {"y = ConvTranspose <strides = [2, 1]> (x, filters)", {{1, 1, 1, 1}}, kFew},
      {"y = MaxPool <kernel_shape = [3, 1], strides = [2, 1]> (x)", {}, kFew},
      {"y = AveragePool <kernel_shape = [5, 2], pads = [2, 0, 2, 0]> (x)", {}, kFew},
  };
  for (const auto& [statement, other, elements_moved] : cases) {
    SCOPED_TRACE(statement);
    const Graph graph = Parse(
        R"((float[1,2,4096,2] given, float[4096,2] gain, float[2] pair, float[2,2,5,1] filters) => (y)
        <int64[1] two = {2}, int64[1] end = {-3}, int64[8] pads = {0, 0, 3, 0, 0, 0, 5, 0}> {
        x = Neg(given) )" +
        statement + "}");
    std::vector<Shape> strategy = {cut};
    strategy.insert(strategy.end(), other.begin(), other.end());
    const pb::Plan plan = PlanOf(graph, 8, {Pinned("x", {cut}), Pinned("y", strategy)});
    EXPECT_THAT(plan.warnings(), testing::IsEmpty());
    EXPECT_LE(BytesTransferred(plan), elements_moved * 4);
    EXPECT_LT(plan.peak_memory_bytes(), PlanOf(graph, 1).peak_memory_bytes() / 3);
    ExpectAsUnsharded(graph, plan);
  }
}

}  // namespace
}  // namespace partita
