// The loop nest behind every strided copy and kernel.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "tensor/shape.h"

namespace partita {

// Walks several operands of one shape together, a row at a time. Dimensions that are adjacent in
// every operand are merged first, so dense operands make one long row.
class RowWalk {
 public:
  static constexpr size_t kMaxOperands = 4;
  using Offsets = std::array<int64_t, kMaxOperands>;

  struct Loop {
    int64_t count;
    Offsets strides;
  };

  RowWalk(const Shape& shape, const std::vector<Shape>& strides);

  int64_t length() const { return row_.count; }
  int64_t step(size_t operand) const { return row_.strides[operand]; }
  // The loops around the row, innermost first.
  const std::vector<Loop>& loops() const { return loops_; }

  // Calls `visit(offsets)` with each operand's element offset at the start of each row.
  template <typename Visit>
  void ForEach(Visit visit) const {
    if (row_.count == 0) return;
    std::array<int64_t, kMaxDims> index{};
    Offsets at{};
    while (true) {
      visit(at);
      size_t level = 0;
      for (; level < loops_.size(); ++level) {
        const Loop& loop = loops_[level];
        const bool wraps = ++index[level] == loop.count;
        const int64_t move = wraps ? 1 - loop.count : 1;
        for (size_t i = 0; i < kMaxOperands; ++i) at[i] += move * loop.strides[i];
        if (!wraps) break;
        index[level] = 0;
      }
      if (level == loops_.size()) return;
    }
  }

  // Calls `visit(offset, length)` for the parts of rows that hold `count` elements of the first
  // operand, from its element number `first` on.
  template <typename Visit>
  void ForEachPart(int64_t first, int64_t count, Visit visit) const {
    std::array<int64_t, kMaxDims> index{};
    int64_t column = first % row_.count;
    int64_t at = 0;
    for (int64_t level = 0, row = first / row_.count; row > 0; row /= loops_[level++].count) {
      index[level] = row % loops_[level].count;
      at += index[level] * loops_[level].strides[0];
    }
    for (; count > 0; column = 0) {
      const int64_t length = std::min(count, row_.count - column);
      visit(at + (column * row_.strides[0]), length);
      count -= length;
      for (size_t level = 0; level < loops_.size(); ++level) {
        const bool wraps = ++index[level] == loops_[level].count;
        at += (wraps ? 1 - loops_[level].count : 1) * loops_[level].strides[0];
        if (!wraps) break;
        index[level] = 0;
      }
    }
  }

  // Calls `visit(offsets)` for each element.
  template <typename Visit>
  void ForEachElement(Visit visit) const {
    ForEach([&](Offsets at) {
      for (int64_t n = 0; n < row_.count; ++n) {
        visit(at);
        for (size_t i = 0; i < kMaxOperands; ++i) at[i] += row_.strides[i];
      }
    });
  }

 private:
  Loop row_{1, {1, 1, 1, 1}};
  std::vector<Loop> loops_;
};

}  // namespace partita
