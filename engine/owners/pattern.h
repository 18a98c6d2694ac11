// Who needs which rows of a table that is cut over a group of ranks. That is found once, and again
// only when some member's indices change.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "collectives/collectives.h"
#include "tensor/layout.h"

namespace partita {

// One of this rank's indices that picks another member's row.
struct Pick {
  int32_t position = 0;  // Among the indices.
  int32_t slot = 0;      // Among the distinct rows that this rank picks of that member.
};

// What this rank and one other member exchange.
struct Neighbour {
  std::vector<Pick> picks;      // In the order of their slots, and then of their positions.
  std::vector<int32_t> served;  // The rows of this rank's shard that the other picks, in order.

  int64_t slots() const { return picks.empty() ? 0 : picks.back().slot + 1; }
};

class RowPattern {
 public:
  // `spans` has the rows of each member, and `rows` is their number in all.
  RowPattern(Communicator& comm, Group group, std::vector<Span> spans, int64_t rows);

  // Collective. Index is int32_t or int64_t.
  template <typename Index>
  void Update(std::span<const Index> indices);

  const Group& group() const { return group_; }
  const Span& own() const { return spans_[group_.self]; }
  const Neighbour& neighbour(size_t member) const { return neighbours_[member]; }

  // Throws InputError if an index is out of range. The pattern leaves such indices out, so that a
  // kernel can finish its exchanges first.
  void Check() const;

 private:
  template <typename Index>
  std::vector<std::vector<int32_t>> FindPicks(std::span<const Index> indices);
  void Announce(std::vector<std::vector<int32_t>> wanted);

  Communicator& comm_;
  Group group_;
  std::vector<Span> spans_;
  int64_t rows_;
  std::optional<uint64_t> digest_;  // Of the indices.
  std::vector<Neighbour> neighbours_;
  std::optional<int64_t> bad_index_;
};

}  // namespace partita
