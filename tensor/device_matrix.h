// How ranks are arranged: device matrices, their axes, and the groups along them.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "tensor/shape.h"

namespace partita {

inline constexpr int kMaxRanks = 1 << 16;

// One axis of a device matrix. Rank r has the coordinate r / stride % size on it. So an axis has a
// meaning without its matrix, and axes of different matrices can be compared.
struct Axis {
  int size = 1;
  int stride = 1;

  int CoordinateOf(int rank) const { return rank / stride % size; }
  auto operator<=>(const Axis&) const = default;
};

// Several axes that act as one, the most significant first.
using Axes = std::vector<Axis>;

int CountOf(const Axes& axes);
// The position of `rank` along `axes`, from 0 to CountOf(axes) - 1.
int IndexOf(const Axes& axes, int rank);
// Joins neighbouring axes where it can. Every rank keeps its position along them.
Axes Merged(const Axes& axes);
// Orders the axes by stride and joins them. They form the same groups, whose members are then in
// the order of their ranks.
Axes Sorted(Axes axes);
// The axes of `ranks` that are not among `used`.
Axes Complement(const Axes& used, int ranks);

// The axes of a device matrix that `ranks` fill row-major. The product of `sizes` must divide
// `ranks`; what is left over is an unnamed last axis of repeats.
Axes DeviceMatrix(const Shape& sizes, int ranks);

// The ranks that differ from `rank` only along `axes`, ordered by IndexOf.
std::vector<int> GroupOf(const Axes& axes, int rank);
std::vector<std::vector<int>> AllGroups(const Axes& axes, int ranks);

}  // namespace partita
