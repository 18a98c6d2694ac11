// Finds the loops that run through a whole graph.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace partita {

// Dimensions that share a cuttable factor are in one class: cut alike, they need no transfer.
// The batch of a network is one class, and so are the heads of one attention layer.
class FactorClasses {
 public:
  // A pin on a composition also follows loops along which some data moves: those that read halos,
  // and those that only an operator's parts can cut.
  enum Extent : uint8_t { kWithoutTransfers, kAsPinsSpread };

  explicit FactorClasses(const Graph& graph, Extent extent = kWithoutTransfers);

  size_t size() const { return class_.size(); }  // Every class has a number below this.
  size_t OfDim(ValueId value, size_t dim) const { return class_[first_dim_[value] + dim]; }
  size_t OfFactor(size_t node, size_t factor) const { return class_[first_factor_[node] + factor]; }

  // The most equal blocks into which every factor and dimension of the class divides: 12 for
  // dimensions of 768 that are reshaped into 12 heads of 64.
  int64_t Blocks(size_t of_class) const { return blocks_[of_class]; }

 private:
  std::vector<size_t> first_dim_;
  std::vector<size_t> first_factor_;
  std::vector<size_t> class_;
  std::vector<int64_t> blocks_;
};

}  // namespace partita
