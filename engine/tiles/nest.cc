#include "engine/tiles/nest.h"

#include <algorithm>

namespace partita {

bool Nest::HasProduct() const { return std::ranges::any_of(members, &Member::is_product); }

bool Nest::IsReduced(size_t loop) const {
  return std::ranges::any_of(members, [&](const Member& member) { return member.Reduces(loop); });
}

Nest Nest::Tile(const Shape& start, const Shape& size) const {
  Nest tile = {members, size};
  for (Member& member : tile.members) {
    for (size_t i = 0; i < member.uses.size(); ++i) {
      Operand& operand = member.operand(i);
      for (size_t l = 0; l < blocks.size(); ++l) {
        const int dim = member.uses[i].dims[l];
        if (dim < 0 || blocks[l] == 0) continue;
        const int64_t unit = operand.box.shape[dim] / blocks[l];
        operand.box.offset[dim] += start[l] * unit;
        operand.box.shape[dim] = size[l] * unit;
      }
      if (member.uses[i].inner != kOuter) operand.strides = DenseWindow(operand.box.shape).strides;
    }
  }
  return tile;
}

}  // namespace partita
