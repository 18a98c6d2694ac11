// Compares a sharded run with the same program on one rank.
#pragma once

#include <map>
#include <span>
#include <string>

#include "engine/runner.h"

namespace partita {

// A value agrees if |value - expected| <= atol + rtol |expected| + of_largest max |expected|, or if
// both are NaN or the same infinity. Integers and bools must be equal.
struct Tolerance {
  double rtol = 1e-4;
  double atol = 1e-4;
  double of_largest = 0;
};

struct Difference {
  double largest = 0;  // The largest absolute error.
  int64_t beyond = 0;  // The elements that do not agree.

  void Add(const Tensor& values, const Tensor& expected, const Tolerance& tolerance);
};

// Collective. Rank 0 runs `unsharded`, a plan for one rank, on `feeds`, and compares `outputs` with
// its results. Returns the largest error, on rank 0. If they do not agree, both plans are run again
// side by side, and a runtime_error names the first operator whose results differ.
double CheckAgainstUnsharded(Communicator& comm, Runner& sharded,
                             std::span<const ShardedTensor> inputs,
                             std::span<const ShardedTensor> outputs, const pb::Plan& unsharded,
                             const std::map<std::string, Feed>& feeds, Tolerance tolerance);

}  // namespace partita
