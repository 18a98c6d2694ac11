#include "engine/store/parcels.h"

namespace partita {

Parcels ParcelsOf(const Shape& shape, const Layout& layout, const Team& wanting,
                  const std::function<Box(int rank)>& wanted, int rank) {
  Parcels parcels;
  const auto add = [&](std::vector<Parcel>& list, int peer, int holder, int taker) {
    Box box = Intersect(BoxOf(shape, layout, holder), wanted(taker));
    if (!box.empty()) list.push_back({peer, std::move(box)});
  };
  if (wanting.Has(rank)) {
    for (const int holder : HoldersFor(layout, rank)) add(parcels.receives, holder, holder, rank);
  }
  const Team& team = layout.team;
  if (!team.Has(rank)) return parcels;
  // Two ranks are in one repeat if they agree on all axes but those that cut the tensor.
  const Axes cut = CutAxes(layout);
  const auto repeat_of = [&](int other) {
    int member = team.Has(other) ? other - team.first : other % team.size;
    for (const Axis& axis : cut) member -= axis.CoordinateOf(member) * axis.stride;
    return member;
  };
  const int own = repeat_of(rank);
  for (int i = 1; i <= wanting.size; ++i) {
    const int taker = wanting.first + ((rank + i) % wanting.size);
    if (repeat_of(taker) == own) add(parcels.sends, taker, rank, taker);
  }
  return parcels;
}

std::vector<Message> MessagesOf(const std::vector<Parcel>& parcels, const View& view,
                                const Box& held, int rank) {
  std::vector<Message> messages;
  for (const auto& [peer, box] : parcels) {
    if (peer != rank) messages.push_back({peer, Crop(view, Relative(box, held))});
  }
  return messages;
}

void CopyOwn(const Parcels& parcels, const View& from, const Box& held, const View& into,
             const Box& wanted, int rank) {
  for (const auto& [peer, box] : parcels.receives) {
    if (peer == rank) Copy(Crop(from, Relative(box, held)), Crop(into, Relative(box, wanted)));
  }
}

void Deliver(Communicator& comm, const Parcels& parcels, const View& from, const Box& held,
             const View& into, const Box& wanted) {
  CopyOwn(parcels, from, held, into, wanted, comm.rank());
  comm.Exchange(MessagesOf(parcels.sends, from, held, comm.rank()),
                MessagesOf(parcels.receives, into, wanted, comm.rank()));
}

}  // namespace partita
