#include "tensor/layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace partita {
namespace {

// Turns a range of the loop into the range that it reads of a dimension of `size`.
void ApplyReach(const Reach& reach, int64_t size, int64_t& offset, int64_t& count) {
  const double from = reach.stride * static_cast<double>(offset);
  const double to = reach.stride * static_cast<double>(offset + count - 1);
  const auto within = [&](double at) {
    return static_cast<int64_t>(std::clamp(std::floor(at), static_cast<double>(reach.within.start),
                                           static_cast<double>(std::min(reach.within.end, size))));
  };
  offset = within(std::min(from, to) + reach.first);
  count =
      count == 0 ? 0 : std::max<int64_t>(within(std::max(from, to) + reach.last + 1) - offset, 0);
}

// The most elements that so many consecutive positions read.
int64_t Extent(const Reach& reach, int64_t count) {
  if (count == 0) return 0;
  const double span =
      (std::abs(reach.stride) * static_cast<double>(count - 1)) + reach.last - reach.first;
  const bool whole =
      reach.stride == std::floor(reach.stride) && reach.first == std::floor(reach.first);
  return static_cast<int64_t>(std::min<double>(span, kMaxElements)) + (whole ? 1 : 2);
}

}  // namespace

Cut MakeCut(int64_t size, const Axes& axes, int64_t unit) {
  const bool even = size == 0 || size / unit % CountOf(axes) == 0;
  return {Merged(axes), even ? 1 : unit};
}

int64_t PieceStart(int64_t size, const Cut& cut, int64_t piece) {
  return piece * (size / cut.unit) / CountOf(cut.axes) * cut.unit;
}

Span SpanOf(int64_t size, const Cut& cut, int64_t piece) {
  const int64_t loop = cut.halo ? cut.halo->size : size;
  int64_t start = PieceStart(loop, cut, piece);
  int64_t count = PieceStart(loop, cut, piece + 1) - start;
  if (cut.halo) ApplyReach(*cut.halo, size, start, count);
  return {start, start + count};
}

Layout WholeLayout(size_t dims) { return {.dims = std::vector<Cut>(dims)}; }

Layout Reduced(const Layout& layout) { return {.dims = layout.dims, .team = layout.team}; }

bool HasHalo(const Layout& layout) {
  return std::ranges::any_of(layout.dims, [](const Cut& cut) { return cut.halo.has_value(); });
}

bool HasCopiedHalo(const Layout& layout) {
  return std::ranges::any_of(layout.dims,
                             [](const Cut& cut) { return cut.halo && cut.halo->copied; });
}

Layout WithoutHalo(Layout layout) {
  for (Cut& cut : layout.dims) {
    if (cut.halo) cut = {cut.axes};
  }
  return layout;
}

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

std::vector<int> HoldersFor(const Layout& layout, int rank) {
  const Team& team = layout.team;
  std::vector<int> holders =
      GroupOf(CutAxes(layout), team.Has(rank) ? rank - team.first : rank % team.size);
  for (int& holder : holders) holder += team.first;
  return holders;
}

Box BoxOf(const Shape& shape, const Layout& layout, int rank) {
  if (!layout.team.Has(rank)) return WholeBox(Shape(shape.size()));
  Box box = WholeBox(shape);
  for (size_t d = 0; d < shape.size(); ++d) {
    const Cut& cut = layout.dims[d];
    const Span span = SpanOf(shape[d], cut, IndexOf(cut.axes, rank - layout.team.first));
    box.offset[d] = span.start;
    box.shape[d] = span.size();
  }
  return box;
}

Shape LargestShard(const Shape& shape, const Layout& layout) {
  Shape largest = shape;
  for (size_t d = 0; d < shape.size(); ++d) {
    const Cut& cut = layout.dims[d];
    const int64_t size = cut.halo ? cut.halo->size : shape[d];
    largest[d] = size - PieceStart(size, cut, CountOf(cut.axes) - 1);
    if (cut.halo)
      largest[d] = std::min({Extent(*cut.halo, largest[d]), shape[d], cut.halo->within.size()});
  }
  return largest;
}

int64_t LargestShardBytes(const TensorType& type, const Layout& layout) {
  return NumElements(LargestShard(type.shape, layout)) * SizeOf(type.dtype);
}

bool IsFiner(const TensorType& type, const Layout& layout, const Layout& other) {
  return 4 * LargestShardBytes(type, layout) <= 3 * LargestShardBytes(type, other);
}

std::string FormatPieces(const Shape& pieces) {
  return fmt::format("({})", fmt::join(pieces, ","));
}

std::string ToString(const Layout& layout) {
  std::string text = FormatPieces(PiecesOf(layout));
  if (HasHalo(layout)) text += " with halo";
  if (!layout.partial.empty()) {
    text += fmt::format(" partial {} of {}", Name(layout.reduction), CountOf(layout.partial));
  }
  if (const Team& team = layout.team; team.size > 0)
    text += fmt::format(" on ranks {}-{}", team.first, team.first + team.size - 1);
  return text;
}

}  // namespace partita
