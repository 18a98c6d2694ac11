#include "launch/checkpoint/format.h"

#include <zlib.h>

#include <algorithm>

namespace partita {

PieceChecksum::PieceChecksum(const Box& piece) {
  Add({reinterpret_cast<const char*>(piece.offset.data()), piece.offset.size() * sizeof(int64_t)});
}

void PieceChecksum::Add(std::string_view bytes) {
  if (!bytes.empty())
    value_ = crc32_z(value_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

Layout EvenLayout(const TensorType& type, int ranks) {
  constexpr int64_t kSmallBytes = 1 << 16;
  const Shape& shape = type.shape;
  Layout layout = WholeLayout(shape.size());
  if (type.bytes() < kSmallBytes) return layout;
  // Whole rows are read fastest.
  const size_t dim =
      shape[0] >= 4 * int64_t{ranks} ? 0 : std::ranges::max_element(shape) - shape.begin();
  layout.dims[dim] = MakeCut(shape[dim], Merged({{ranks, 1}}));
  return layout;
}

}  // namespace partita
