// Packs blocks of memory into an arena, so that those which are alive together do not overlap.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace partita {

// Which bytes are taken at which steps, as a segment tree over the steps. Neighbouring blocks merge
// into one range, so a block costs little to place even where thousands are alive.
class Arena {
 public:
  explicit Arena(int steps);

  // Takes the lowest offset at which so many bytes are free from step `first` to step `last`.
  int64_t Place(int64_t bytes, int first, int last);

  int64_t bytes() const { return bytes_; }

 private:
  using Ranges = std::vector<std::pair<int64_t, int64_t>>;  // Starts and ends, in order and apart.

  // A node stands for a run of steps.
  struct Taken {
    Ranges throughout;  // By the blocks that live through all of it, but not all of its parent's.
    Ranges at_times;    // By those and by the blocks of the nodes below it.
  };

  template <typename Visit>
  void ForEachNode(int first, int last, Visit visit);

  int leaves_;
  std::vector<Taken> nodes_;  // Node n has the children 2n and 2n + 1.
  int64_t bytes_ = 0;
};

}  // namespace partita
