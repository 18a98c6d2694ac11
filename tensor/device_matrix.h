// How ranks are arranged: device matrices, their axes, and the groups along them.
#pragma once

#include <compare>
#include <cstdint>
#include <vector>

#include "tensor/shape.h"

namespace partita {

inline constexpr int kMaxRanks = 1 << 16;

// One axis of a device matrix. It carries its stride, so it means the same without the matrix:
// axes of different matrices are equal exactly if they tell the same ranks apart.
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
// The same coordinates in the fewest axes.
Axes Merged(const Axes& axes);
// The same groups in the fewest axes, with members in rank order.
Axes Sorted(Axes axes);
// The axes along which ranks that agree on `used` differ.
Axes Complement(const Axes& used, int ranks);

// The axes of a device matrix that `ranks` fill row-major. The product of `sizes` must divide
// `ranks`; what is left over is an unnamed last axis of repeats.
Axes DeviceMatrix(const Shape& sizes, int ranks);

// The ranks that differ from `rank` only along `axes`, ordered by IndexOf.
std::vector<int> GroupOf(const Axes& axes, int rank);
std::vector<std::vector<int>> AllGroups(const Axes& axes, int ranks);

}  // namespace partita
