#include "tensor/device_matrix.h"

#include <algorithm>
#include <functional>

namespace partita {

int CountOf(const Axes& axes) {
  int count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  return count;
}

int IndexOf(const Axes& axes, int rank) {
  int index = 0;
  for (const Axis& axis : axes) index = (index * axis.size) + axis.CoordinateOf(rank);
  return index;
}

Axes Merged(const Axes& axes) {
  Axes merged;
  for (const Axis& axis : axes) {
    if (axis.size == 1) continue;
    if (!merged.empty() && merged.back().stride == axis.stride * axis.size) {
      merged.back() = {merged.back().size * axis.size, axis.stride};
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

Axes Sorted(Axes axes) {
  std::ranges::sort(axes, std::greater(), &Axis::stride);
  return Merged(axes);
}

Axes Complement(const Axes& used, int ranks) {
  Axes unused;
  int above = ranks;
  for (const Axis& axis : Sorted(used)) {
    const int top = axis.stride * axis.size;
    unused.push_back({above / top, top});
    above = axis.stride;
  }
  unused.push_back({above, 1});
  return Merged(unused);
}

Axes DeviceMatrix(const Shape& sizes, int ranks) {
  Axes axes;
  int stride = ranks;
  for (const int64_t size : sizes) {
    stride /= static_cast<int>(size);
    axes.push_back({static_cast<int>(size), stride});
  }
  return axes;
}

std::vector<int> GroupOf(const Axes& axes, int rank) {
  std::vector<int> group = {rank};
  for (const Axis& axis : axes) {
    std::vector<int> wider;
    for (const int member : group) {
      for (int i = 0; i < axis.size; ++i) {
        wider.push_back(member + ((i - axis.CoordinateOf(rank)) * axis.stride));
      }
    }
    group = std::move(wider);
  }
  return group;
}

std::vector<std::vector<int>> AllGroups(const Axes& axes, int ranks) {
  std::vector<std::vector<int>> groups;
  for (int rank = 0; rank < ranks; ++rank) {
    if (IndexOf(axes, rank) == 0) groups.push_back(GroupOf(axes, rank));
  }
  return groups;
}

}  // namespace partita
