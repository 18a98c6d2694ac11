#include "collectives/halo.h"

#include <algorithm>
#include <cmath>

namespace partita {
namespace {

constexpr double kBytesToStartARow = 2;

// Counted in slices across one dimension.
struct Shortfall {
  double slices = 0;  // That the busiest rank receives or sends.
  double peers = 0;
};

// Of many pieces, an even selection is looked at, and the one that reads the first element.
Shortfall ShortfallAlong(int64_t size, const Cut& from, const Cut& to, const Reach& reach) {
  constexpr int64_t kMostSamples = 32;
  const int64_t pieces = CountOf(from.axes);
  const auto lacking = [&](int64_t piece) {
    const Span held = SpanOf(size, from, piece);
    const Span needed = SpanOf(size, to, to.axes.empty() ? 0 : piece);
    const int64_t both = std::min(held.end, needed.end) - std::max(held.start, needed.start);
    return static_cast<double>(needed.size() - std::max<int64_t>(both, 0));
  };
  const int64_t samples = std::min(pieces, kMostSamples);
  const double position = (static_cast<double>(reach.within.start) - reach.first) / reach.stride /
                          static_cast<double>(reach.size);
  const auto count = static_cast<double>(pieces);
  double most = lacking(static_cast<int64_t>(std::clamp(position * count, 0.0, count - 1)));
  double total = 0;
  for (int64_t s = 0; s < samples; ++s) {
    const double slices = lacking(s * (pieces - 1) / (samples - 1));
    most = std::max(most, slices);
    total += slices * count / static_cast<double>(samples);
  }
  if (most == 0) return {};
  // If the loop reads a small part of the dimension, the few ranks that hold it send all of that.
  const auto read = static_cast<double>(SpanOf(size, {.halo = reach}, 0).size());
  const double holders = std::min(std::ceil(read * count / static_cast<double>(size)), read);
  const double sent = total / holders;
  return {std::max(most, sent), std::min(std::max(sent / most, 2.0), count - 1)};
}

}  // namespace

std::optional<Effort> EffortOfHalos(const TensorType& type, const Hop& hop) {
  if (!HasHalo(hop.to)) return std::nullopt;
  const Shape needed = LargestShard(type.shape, hop.to);
  const auto bytes = static_cast<double>(NumElements(needed) * SizeOf(type.dtype));
  Effort effort;
  for (size_t d = 0; d < needed.size() && bytes > 0; ++d) {
    const Cut& from = hop.from.dims[d];
    const Cut& to = hop.to.dims[d];
    if (from.axes.empty() || from == to) continue;
    if (!to.halo || (!to.axes.empty() && from.axes != to.axes)) return std::nullopt;
    const Shortfall shortfall = ShortfallAlong(type.shape[d], from, to, *to.halo);
    // A slice across an inner dimension is many short rows, each of which takes a moment to start.
    const auto rows = static_cast<double>(NumElements({needed.begin(), needed.begin() + d}));
    effort.bytes_received += shortfall.slices * ((bytes / static_cast<double>(needed[d])) +
                                                 ((rows - 1) * kBytesToStartARow));
    effort.peers += shortfall.peers;
  }
  return effort;
}

}  // namespace partita
