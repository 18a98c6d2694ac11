#include "tensor/row_walk.h"

namespace partita {

RowWalk::RowWalk(const Shape& shape, const std::vector<Shape>& strides) {
  if (NumElements(shape) == 0) {
    row_.count = 0;
    return;
  }
  for (size_t d = shape.size(); d-- > 0;) {
    if (shape[d] == 1) continue;
    Loop loop{shape[d], {}};
    bool adjacent = !loops_.empty();
    for (size_t i = 0; i < strides.size(); ++i) {
      loop.strides.at(i) = strides[i][d];
      adjacent = adjacent && strides[i][d] == loops_.back().count * loops_.back().strides[i];
    }
    if (adjacent) {
      loops_.back().count *= loop.count;
    } else {
      loops_.push_back(loop);
    }
  }
  if (!loops_.empty()) {
    row_ = loops_.front();
    loops_.erase(loops_.begin());
  }
}

}  // namespace partita
