// Collectives within a group. Every member calls the same one. Lists of views have an entry for
// each member, in the group's order; entries may differ in size and may be empty.
//
// Gathers and reductions can work "by hosts": first among the members on each host, and then
// between hosts, so that each host's data crosses the network once. That needs the same number of
// members, more than one, on each of several hosts. The ranks receive as many bytes in all as
// otherwise.
#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "collectives/communicator.h"
#include "tensor/device_matrix.h"
#include "tensor/reduction.h"

namespace partita {

struct Group {
  // The ranks that differ from `rank` only along `axes`.
  Group(const Axes& axes, int rank) : ranks(GroupOf(axes, rank)), self(IndexOf(axes, rank)) {}

  Group(std::vector<int> members, size_t own) : ranks(std::move(members)), self(own) {}

  // The index of a member, counted round from this rank. Each starts with its next neighbour, so
  // that no rank is everyone's first peer.
  size_t Ahead(size_t distance) const { return (self + distance) % ranks.size(); }
  size_t Behind(size_t distance) const { return Ahead(ranks.size() - distance); }

  std::vector<int> ranks;
  size_t self;           // The index of this rank.
  bool by_hosts = true;  // Whether gathers and reductions may work host by host.
};

// Member i's sends[j] becomes member j's receives[i]. With empty entries, this is the general
// exchange of box intersections.
void AllToAll(Communicator& comm, const Group& group, std::span<const View> sends,
              std::span<const View> receives);

// Member i's `mine` becomes every member's parts[i].
void AllGather(Communicator& comm, const Group& group, const View& mine,
               std::span<const View> parts);

// Sends to one rank and receives from one. Either both are this rank, or neither is.
void Permute(Communicator& comm, const Message& send, const Message& receive);

// Member i's `result` becomes the reduction of every member's terms[i], and may be its own
// terms[i]. `scratch` has one size on all members, and holds at least the largest term; with more,
// fewer rounds are needed. Hosts count only if it holds two. The order of the terms depends only on
// i and the hosts, so the bits never vary.
void ReduceScatter(Communicator& comm, const Group& group, Reduction reduction,
                   std::span<const View> terms, const View& result, std::span<std::byte> scratch);

// Every member's `result` becomes the reduction of all `terms`, bit for bit the same. Both are
// dense, and may be one view. `scratch` holds at least a member's share of it, rounded up.
void AllReduce(Communicator& comm, const Group& group, Reduction reduction, const View& terms,
               const View& result, std::span<std::byte> scratch);

}  // namespace partita
