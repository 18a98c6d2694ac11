#include "graph/sharding/layout.h"

#include <fmt/format.h>

namespace partita {

Cut MakeCut(int64_t size, const Axes& axes, int64_t unit) {
  const bool even = size == 0 || size / unit % CountOf(axes) == 0;
  return {Merged(axes), even ? 1 : unit};
}

int64_t PieceStart(int64_t size, const Cut& cut, int64_t piece) {
  return piece * (size / cut.unit) / CountOf(cut.axes) * cut.unit;
}

Layout WholeLayout(size_t dims) { return {.dims = std::vector<Cut>(dims)}; }

Layout Reduced(const Layout& layout) { return {.dims = layout.dims}; }

Axes CutAxes(const Layout& layout) {
  Axes axes;
  for (const Cut& cut : layout.dims) axes.insert(axes.end(), cut.axes.begin(), cut.axes.end());
  return axes;
}

Shape PiecesOf(const Layout& layout) {
  Shape pieces;
  for (const Cut& cut : layout.dims) pieces.push_back(CountOf(cut.axes));
  return pieces;
}

Box BoxOf(const Shape& shape, const Layout& layout, int rank) {
  Box box = WholeBox(shape);
  for (size_t d = 0; d < shape.size(); ++d) {
    const Cut& cut = layout.dims[d];
    const int piece = IndexOf(cut.axes, rank);
    box.offset[d] = PieceStart(shape[d], cut, piece);
    box.shape[d] = PieceStart(shape[d], cut, piece + 1) - box.offset[d];
  }
  return box;
}

Shape LargestShard(const Shape& shape, const Layout& layout) {
  Shape largest = shape;
  for (size_t d = 0; d < shape.size(); ++d) {
    const Cut& cut = layout.dims[d];
    largest[d] -= PieceStart(shape[d], cut, CountOf(cut.axes) - 1);
  }
  return largest;
}

int64_t LargestShardBytes(const TensorType& type, const Layout& layout) {
  return NumElements(LargestShard(type.shape, layout)) * SizeOf(type.dtype);
}

std::string FormatPieces(const Shape& pieces) {
  return fmt::format("({})", fmt::join(pieces, ","));
}

std::string ToString(const Layout& layout) {
  std::string text = FormatPieces(PiecesOf(layout));
  if (!layout.partial.empty()) {
    text += fmt::format(" partial {} of {}", Name(layout.reduction), CountOf(layout.partial));
  }
  return text;
}

}  // namespace partita
