#include "engine/transfer.h"

#include <algorithm>
#include <vector>

#include "collectives/collectives.h"
#include "proto/codec.h"

namespace partita {
namespace {

// For each member, the part of `own` that lies in the member's box of `other`.
std::vector<View> Overlaps(const Group& group, const Shard& own, const Shard& other) {
  const View whole = {own.type.dtype, nullptr, {own.box.shape, own.window.strides}};
  std::vector<View> parts;
  for (const int member : group.ranks) {
    const Box part = Intersect(own.box, BoxOf(other.type.shape, other.layout, member));
    parts.push_back(Crop(whole, Relative(part, own.box)));
  }
  return parts;
}

// The member of the group that has the same piece in `theirs` as this rank has in `mine`.
size_t Partner(const Group& group, const Layout& mine, const Layout& theirs) {
  const int piece = IndexOf(CutAxes(mine), group.ranks[group.self]);
  const Axes axes = CutAxes(theirs);
  return std::ranges::find(group.ranks, piece, [&](int member) { return IndexOf(axes, member); }) -
         group.ranks.begin();
}

}  // namespace

Kernel MakeTransfer(Communicator& comm, const pb::Transfer& transfer, const Shard& from,
                    const Shard& to, int64_t scratch_bytes) {
  const Group group(AxesOf(transfer.group_axes()), comm.rank());
  const size_t target = Partner(group, from.layout, to.layout);
  const size_t source = Partner(group, to.layout, from.layout);
  return [=, &comm, kind = transfer.kind(), reduction = from.layout.reduction,
          sends = Overlaps(group, from, to),
          receives = Overlaps(group, to, from)](std::span<std::byte* const> data) mutable {
    for (View& view : sends) view.base = data[0];
    for (View& view : receives) view.base = data[1];
    const std::span<std::byte> scratch(data.back(), scratch_bytes);
    const size_t self = group.self;
    switch (kind) {
      case pb::Transfer::all_reduce:
        AllReduce(comm, group, reduction, sends[self], receives[self], scratch);
        break;
      case pb::Transfer::reduce_scatter:
        ReduceScatter(comm, group, reduction, sends, receives[self], scratch);
        break;
      case pb::Transfer::all_gather:
        AllGather(comm, group, sends[self], receives);
        break;
      case pb::Transfer::permute:
        Permute(comm, {group.ranks[target], sends[target]},
                {group.ranks[source], receives[source]});
        break;
      default:
        AllToAll(comm, group, sends, receives);
    }
  };
}

}  // namespace partita
