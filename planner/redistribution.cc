#include "planner/redistribution.h"

#include <algorithm>
#include <functional>
#include <set>

namespace partita {
namespace {

// The strides at which some axis begins or ends, largest first.
using Borders = std::set<int, std::greater<>>;

Borders BordersOf(const Layout& layout) {
  Borders borders;
  for (const Axes& axes : {CutAxes(layout), layout.partial}) {
    for (const Axis& axis : axes) borders.insert({axis.stride, axis.stride * axis.size});
  }
  return borders;
}

// Splits axes at another layout's borders, after which the two can be compared axis by axis.
Axes Split(const Axes& axes, const Borders& borders) {
  Axes split;
  for (const Axis& axis : axes) {
    int top = axis.stride * axis.size;
    for (const int border : borders) {
      if (border >= top || border <= axis.stride || top % border != 0 ||
          border % axis.stride != 0) {
        continue;
      }
      split.push_back({top / border, border});
      top = border;
    }
    split.push_back({top / axis.stride, axis.stride});
  }
  return split;
}

void Append(Axes& axes, const Axes& more) { axes.insert(axes.end(), more.begin(), more.end()); }

// One dimension's two cuts: the leading axes that give the same ranges in both, and the others.
struct DimChange {
  Axes kept;
  Axes dropped;
  Axes added;
};

std::vector<DimChange> Compare(const Shape& shape, const Layout& from, const Layout& to) {
  const Borders from_borders = BordersOf(from);
  const Borders to_borders = BordersOf(to);
  std::vector<DimChange> changes;
  for (size_t d = 0; d < shape.size(); ++d) {
    const Axes old_axes = Split(from.dims[d].axes, to_borders);
    const Axes new_axes = Split(to.dims[d].axes, from_borders);
    Axes kept(old_axes.begin(), std::ranges::mismatch(old_axes, new_axes).in1);
    while (MakeCut(shape[d], kept, from.dims[d].unit) != MakeCut(shape[d], kept, to.dims[d].unit)) {
      kept.pop_back();
    }
    const auto count = std::ssize(kept);
    changes.push_back({kept,
                       {old_axes.begin() + count, old_axes.end()},
                       {new_axes.begin() + count, new_axes.end()}});
  }
  return changes;
}

Hop Move(const Shape& shape, const Layout& from, const Layout& to) {
  Axes dropped;
  Axes added;
  bool changes_dims = true;
  bool same_pieces = true;
  const std::vector<DimChange> changes = Compare(shape, from, to);
  for (size_t d = 0; d < changes.size(); ++d) {
    const DimChange& change = changes[d];
    Append(dropped, change.dropped);
    Append(added, change.added);
    changes_dims = changes_dims && (change.dropped.empty() || change.added.empty());
    same_pieces = same_pieces && CountOf(change.dropped) == CountOf(change.added) &&
                  from.dims[d].unit == to.dims[d].unit;
  }
  Hop hop{Pattern::kExchange, from, to, Sorted(dropped)};
  if (dropped.empty()) {
    hop.pattern = Pattern::kSlice;
  } else if (added.empty()) {
    hop.pattern = Pattern::kAllGather;
  } else if (hop.group == Sorted(added) && (same_pieces || changes_dims)) {
    hop.pattern = same_pieces ? Pattern::kPermute : Pattern::kAllToAll;
  }
  return hop;
}

// Whether no axis of `axes` shares or straddles a part of `axis`.
bool Independent(const Axis& axis, const Axes& axes) {
  return std::ranges::all_of(axes, [&](const Axis& other) {
    return other.stride % (axis.stride * axis.size) == 0 ||
           axis.stride % (other.stride * other.size) == 0;
  });
}

// Cuts the shards of a partial value further in the way `to` does, as far as that needs no data
// from outside the group. Partial axes that `to` cuts along are thereby spent.
Layout Narrow(const Shape& shape, const Layout& from, const Layout& to) {
  Layout narrow = from;
  narrow.partial = Split(from.partial, BordersOf(to));
  Axes taken = CutAxes(from);
  Append(taken, from.partial);
  const std::vector<DimChange> changes = Compare(shape, from, to);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (!changes[d].dropped.empty()) continue;
    Axes axes = changes[d].kept;
    for (const Axis& axis : changes[d].added) {
      if (std::erase(narrow.partial, axis) == 0 && !Independent(axis, taken)) break;
      axes.push_back(axis);
    }
    narrow.dims[d] = MakeCut(shape[d], axes, to.dims[d].unit);
  }
  narrow.partial = Sorted(narrow.partial);
  return narrow;
}

// Scatters what is still partial along the longest dimension, if each rank then gets some.
void ScatterRest(const Shape& shape, Layout& layout) {
  Shape units = LargestShard(shape, layout);
  for (size_t d = 0; d < units.size(); ++d) units[d] /= layout.dims[d].unit;
  const auto longest = std::ranges::max_element(units);
  if (longest == units.end() || *longest < CountOf(layout.partial)) return;
  const size_t d = longest - units.begin();
  Cut& cut = layout.dims[d];
  Append(cut.axes, layout.partial);
  cut = MakeCut(shape[d], cut.axes, cut.unit);
  layout.partial.clear();
}

// Any rank along a dimension with a halo may hold some of what is needed.
Hop MoveToHalo(const Shape& shape, const Layout& from, const Layout& to) {
  Layout around = to;
  for (Cut& cut : around.dims) {
    if (cut.halo) cut = {};
  }
  const Axes group = Move(shape, from, around).group;
  return {group.empty() ? Pattern::kSlice : Pattern::kExchange, from, to, group};
}

}  // namespace

std::vector<Hop> Route(const Shape& shape, const Layout& from, const Layout& to) {
  std::vector<Hop> hops;
  if (HasHalo(to)) {
    if (!from.partial.empty()) hops = Route(shape, from, WithoutHalo(to));
    hops.push_back(MoveToHalo(shape, hops.empty() ? from : hops.back().to, to));
    return hops;
  }
  Layout now = from;
  if (!from.partial.empty()) {
    now = Narrow(shape, from, to);
    // If the value has to move anyway, an all-reduce would first gather what then moves.
    if (now.dims != to.dims) ScatterRest(shape, now);
    Axes spent;
    for (const Axis& axis : Split(from.partial, BordersOf(now))) {
      if (Independent(axis, now.partial)) spent.push_back(axis);
    }
    if (now.partial.empty()) now = Reduced(now);
    if (now != from) {
      hops.push_back(
          {spent.empty() ? Pattern::kSlice : Pattern::kReduceScatter, from, now, Sorted(spent)});
    }
    if (!now.partial.empty()) hops.push_back({Pattern::kAllReduce, now, Reduced(now), now.partial});
    now = Reduced(now);
  }
  if (now != to) hops.push_back(Move(shape, now, to));
  return hops;
}

}  // namespace partita
