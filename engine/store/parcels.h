// The messages that take a tensor from the ranks that have it to those that want it.
#pragma once

#include <functional>
#include <vector>

#include "collectives/communicator.h"
#include "tensor/layout.h"

namespace partita {

// A box of the tensor on its way to or from a peer, which may be this rank itself.
struct Parcel {
  int peer = 0;
  Box box;
};

struct Parcels {
  std::vector<Parcel> sends;
  std::vector<Parcel> receives;
};

// What `rank` does so that each of the `wanting` ranks gets the box that `wanted` gives it. Each
// takes its box from the holders that HoldersFor names. The layout is not partial.
Parcels ParcelsOf(const Shape& shape, const Layout& layout, const Team& wanting,
                  const std::function<Box(int rank)>& wanted, int rank);

// The parcels as messages, for a view of the box `held`. Those that stay on `rank` are left out.
std::vector<Message> MessagesOf(const std::vector<Parcel>& parcels, const View& view,
                                const Box& held, int rank);

// Collective. Moves the parcels from a view of the box `held` into one of the box `wanted`.
void Deliver(Communicator& comm, const Parcels& parcels, const View& from, const Box& held,
             const View& into, const Box& wanted);
// Only those that stay on `rank`.
void CopyOwn(const Parcels& parcels, const View& from, const Box& held, const View& into,
             const Box& wanted, int rank);

}  // namespace partita
