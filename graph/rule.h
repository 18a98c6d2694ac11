// An operator's sharding rule, and the layouts that follow from cutting it.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tensor/layout.h"

namespace partita {

// One loop of an operator.
struct Factor {
  enum class Kind : uint8_t {
    kParallel,  // Pieces are independent.
    kReduced,   // Pieces give partial results, in the outputs that do not have it.
    kWhole,     // The kernel needs all of it.
  };

  int64_t size = 1;
  Kind kind = Kind::kParallel;
  bool always_one = false;  // The operator takes no other size, so a cut of it is a mistake.

  bool cuttable() const { return kind != Kind::kWhole; }
};

// For each dimension of an operand, the index of its factor. The size of a cuttable factor divides
// that of its dimensions: where a Reshape merges dimensions, the factor is the outermost of them.
using FactorMap = std::vector<std::optional<size_t>>;

// By input and dimension.
using ReachMap = std::map<std::pair<size_t, size_t>, Reach>;

// The two loops of a lookup by index: over a table's rows, and over the indices that pick them.
struct Owned {
  size_t rows = 0;
  size_t picks = 0;
};

// With fewer indices, a lookup by owner saves less than its own messages cost.
inline constexpr int64_t kFewestPicksByOwner = 4096;

// Names an operator's loops, as einsum does. A dimension with no factor is never cut.
struct ShardingRule {
  std::vector<Factor> factors;  // In the order of the device matrix.
  std::vector<FactorMap> inputs;
  std::vector<FactorMap> outputs;
  Reduction reduction = Reduction::kSum;  // Of the kReduced factors.
  // There is a reach where a position of the loop reads other elements than the one at that
  // position, as in a convolution or a slice. Such a dimension can have any size.
  ReachMap reaches;
  // These two factors may be cut along the same axes, which is called "by owner". The kernel then
  // fetches each row from the rank that has it, or sends it there, and leaves no partial result.
  std::optional<Owned> owned;
  // The ranks along this factor do its work together, as in a sort, and leave no partial result.
  std::optional<size_t> shared;

  size_t AddFactor(int64_t size, Factor::Kind kind = Factor::Kind::kParallel);
  // Says how the factor of an input's dimension of `size` reads it, and gives the factor its size.
  void SetReach(size_t input, size_t dim, int64_t size, const Reach& reach);
  bool Reaches(size_t input, size_t dim) const { return reaches.contains({input, dim}); }
  // An input's shape, with the loop's size for each dimension that has a reach.
  Shape LoopSizes(size_t input, Shape shape) const;
  bool HasReach(size_t factor) const;
  bool InInputs(size_t factor) const;
};

// "(i,j),(j,k) -> (i,k); sum j". A dimension that is read with a halo is written "~i".
std::string ToString(const ShardingRule& rule);

// The cut of one factor. Its borders fall between equal blocks, such as the 12 heads of attention.
// A count of blocks suits all the factor's dimensions, whereas the elements in a block (the unit)
// differ between them.
struct FactorCut {
  Axes axes;
  int64_t blocks = 0;  // The factor is cut between this many equal blocks; 0 for its size.

  auto operator<=>(const FactorCut&) const = default;
};

// A cut for each factor of a rule: which rank computes what.
using Sharding = std::vector<FactorCut>;

// The cut of a dimension of `size` elements. `blocks` must be set, and divide it.
Cut CutOf(int64_t size, const FactorCut& cut);

Layout InputLayout(const ShardingRule& rule, const Sharding& sharding, size_t input,
                   const Shape& shape);
Layout OutputLayout(const ShardingRule& rule, const Sharding& sharding, size_t output,
                    const Shape& shape);

// Whether the rule's `owned` factors are cut along the same axes.
bool IsByOwner(const ShardingRule& rule, const Sharding& sharding);

// The axes along which the kernel communicates: by owner, or along a `shared` factor.
Axes ExchangeAxes(const ShardingRule& rule, const Sharding& sharding);

// Leaves uncut each factor that shares an axis with an earlier one, unless that is by owner.
void DropClashingCuts(const ShardingRule& rule, Sharding& sharding);

// Leaves uncut the factors that the kernel needs whole.
void DropWholeCuts(const ShardingRule& rule, Sharding& sharding);

// The axes that cut some factor, each once, in the factors' order.
Axes UsedAxes(const Sharding& sharding);
Shape PiecesOf(const Sharding& sharding);
// Whether a strategy of plain counts could say this: the factors take the ranks' axes in their
// order, and repeats come last.
bool FillsInOrder(const Sharding& sharding, int ranks);

}  // namespace partita
