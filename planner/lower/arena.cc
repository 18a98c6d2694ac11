#include "planner/lower/arena.h"

#include <algorithm>
#include <bit>

namespace partita {
namespace {

using Range = std::pair<int64_t, int64_t>;

void Join(std::vector<Range>& ranges, Range added) {
  const auto first = std::ranges::lower_bound(ranges, added.first, {}, &Range::second);
  auto end = first;
  for (; end != ranges.end() && end->first <= added.second; ++end)
    added = {std::min(added.first, end->first), std::max(added.second, end->second)};
  ranges.insert(ranges.erase(first, end), added);
}

}  // namespace

Arena::Arena(int steps)
    : leaves_(static_cast<int>(std::bit_ceil(static_cast<unsigned>(steps)))),
      nodes_(2 * static_cast<size_t>(leaves_)) {}

// Calls `visit(node, true)` for the fewest nodes that make up these steps, and
// `visit(node, false)` for the nodes above them.
template <typename Visit>
void Arena::ForEachNode(int first, int last, Visit visit) {
  const auto descend = [&](const auto& self, size_t node, int start, int count) -> void {
    if (start > last || start + count <= first) return;
    const bool inside = first <= start && start + count - 1 <= last;
    visit(nodes_[node], inside);
    if (inside) return;
    self(self, 2 * node, start, count / 2);
    self(self, (2 * node) + 1, start + (count / 2), count / 2);
  };
  descend(descend, 1, 0, leaves_);
}

int64_t Arena::Place(int64_t bytes, int first, int last) {
  if (bytes == 0) return 0;
  Ranges taken;
  ForEachNode(first, last, [&](const Taken& node, bool inside) {
    const Ranges& ranges = inside ? node.at_times : node.throughout;
    taken.insert(taken.end(), ranges.begin(), ranges.end());
  });
  std::ranges::sort(taken);
  int64_t offset = 0;
  for (const auto& [start, end] : taken) {
    if (offset + bytes <= start) break;
    offset = std::max(offset, end);
  }
  ForEachNode(first, last, [&](Taken& node, bool inside) {
    Join(node.at_times, {offset, offset + bytes});
    if (inside) Join(node.throughout, {offset, offset + bytes});
  });
  bytes_ = std::max(bytes_, offset + bytes);
  return offset;
}

}  // namespace partita
