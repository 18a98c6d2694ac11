// Which box of a tensor each rank holds.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tensor/device_matrix.h"
#include "tensor/reduction.h"
#include "tensor/shape.h"

namespace partita {

// The elements of a dimension from `start` up to, but not including, `end`.
struct Span {
  int64_t start = 0;
  int64_t end = 0;

  int64_t size() const { return end - start; }
  auto operator<=>(const Span&) const = default;
};

// Which elements of a dimension a loop of `size` positions reads: position p those from
// floor(stride * p + first) to floor(stride * p + last), as far as they exist.
struct Reach {
  int64_t size = 0;
  double stride = 1;
  double first = 0;
  double last = 0;
  // The kernel only copies the elements into its output, as Concat does. A transfer can then
  // deliver them there, and need not assemble them first.
  bool copied = false;
  Span within = {0, INT64_MAX};  // It reads no element outside these.

  auto operator<=>(const Reach&) const = default;
};

// The cut of one dimension: CountOf(axes) pieces whose borders are multiples of `unit`. Counted in
// units, piece i of n covers [i*size/n, (i+1)*size/n), rounded down. So a finer cut nests inside a
// coarser one, and the last piece is a largest one: the last rank is always a fullest rank.
struct Cut {
  Axes axes;
  int64_t unit = 1;
  // If set, the axes cut the operator's loop and not this dimension, and a rank holds what its
  // piece of the loop reads: a shard with a halo. Such shards may overlap or leave gaps, and any
  // rank's may be the largest. Without axes, every rank holds what the whole loop reads. Only
  // kernels' inputs have halos.
  std::optional<Reach> halo;

  auto operator<=>(const Cut&) const = default;
};

// The one spelling of a cut, so that == on cuts means "every rank has the same range".
Cut MakeCut(int64_t size, const Axes& axes, int64_t unit = 1);

// The first element of a piece; piece CountOf(cut.axes) starts at `size`.
int64_t PieceStart(int64_t size, const Cut& cut, int64_t piece);

// What a piece holds of a dimension of `size`, with its halo.
Span SpanOf(int64_t size, const Cut& cut, int64_t piece);

// Consecutive ranks of a job, such as those of a pipeline's stage.
struct Team {
  int first = 0;
  int size = 0;  // 0 stands for all ranks.

  bool Has(int rank) const { return size == 0 || (rank >= first && rank < first + size); }
  int SizeAmong(int ranks) const { return size == 0 ? ranks : size; }
  auto operator<=>(const Team&) const = default;
};

struct Layout {
  std::vector<Cut> dims;
  // Ranks that differ only along these axes hold terms, whose `reduction` is the value.
  Axes partial;
  Reduction reduction = Reduction::kSum;
  // The axes count these ranks, from the first, and the others have nothing. Only the tensors that
  // a pipeline takes, gives and hands on have a team, and no scalar that it takes or gives has.
  Team team;

  auto operator<=>(const Layout&) const = default;
};

Layout WholeLayout(size_t dims);
// The same layout, once its partial results have been reduced.
Layout Reduced(const Layout& layout);
bool HasHalo(const Layout& layout);
bool HasCopiedHalo(const Layout& layout);
// The same layout without halos: its axes cut the dimensions themselves.
Layout WithoutHalo(Layout layout);
// The axes that cut some dimension.
Axes CutAxes(const Layout& layout);
Shape PiecesOf(const Layout& layout);
// The ranks from which `rank` can have all of the tensor: those of its own repeat, if it has one.
std::vector<int> HoldersFor(const Layout& layout, int rank);
Box BoxOf(const Shape& shape, const Layout& layout, int rank);
// With a halo, this is a bound.
Shape LargestShard(const Shape& shape, const Layout& layout);
int64_t LargestShardBytes(const TensorType& type, const Layout& layout);
// Whether the largest shard is at most three quarters of what it is in the `other` layout.
bool IsFiner(const TensorType& type, const Layout& layout, const Layout& other);

std::string FormatPieces(const Shape& pieces);  // "(1,8)"
std::string ToString(const Layout& layout);     // "(1,8)", or "(2,1) partial sum of 4"

}  // namespace partita
