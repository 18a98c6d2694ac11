// Seeded random graphs and strategies.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "graph/graph.h"
#include "planner/strategy/strategy.h"

namespace partita {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  // From `low` to `high`, both included, and the same with every standard library.
  int64_t Roll(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }
  bool OneIn(int64_t n) { return Roll(1, n) == 1; }
  template <typename T>
  T Pick(const std::vector<T>& items) {
    return items[Roll(0, std::ssize(items) - 1)];
  }
  template <typename T>
  void Shuffle(std::vector<T>& items) {
    for (int64_t i = std::ssize(items) - 1; i > 0; --i) std::swap(items[i], items[Roll(0, i)]);
  }

 private:
  std::mt19937_64 engine_;
};

// How many seeds a test is to try: the usual number, times PARTITA_TEST_SCALE.
int SeedCount(int usual);

// A graph of about `nodes` nodes, in which values are shared and every last one is an output.
// Sizes are multiples of `scale`, except for those of 0 and 1.
Graph RandomGraph(Dice& dice, int nodes, int64_t scale = 1);

// Valid strategies, in counts or named axes and some with units or an out_strategy, for all nodes
// but one in `unpinned`.
std::vector<StrategyEntry> RandomStrategies(Dice& dice, const Graph& graph, int ranks,
                                            int unpinned);

}  // namespace partita
