#include "collectives/algorithm.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "collectives/doubling.h"
#include "collectives/halo.h"

namespace partita {
namespace {

using Scratch = std::span<std::byte>;

double BytesNeeded(const TensorType& type, const Hop& hop) {
  return static_cast<double>(LargestShardBytes(type, hop.to));
}

// The part of its new box that a rank's old box does not cover.
int64_t ElementsLacking(const Shape& shape, const Hop& hop, int rank) {
  const Box needed = BoxOf(shape, hop.to, rank);
  return NumElements(needed.shape) -
         NumElements(Intersect(needed, BoxOf(shape, hop.from, rank)).shape);
}

int64_t NoScratch(const TensorType& /*type*/, const Hop& /*hop*/, bool /*by_hosts*/) { return 0; }

// Room for the terms that arrive in one round of a reduction: all if they are small, or else one.
int64_t RoomForTerms(const TensorType& type, const Hop& hop, int64_t term) {
  constexpr int64_t kOneRoundBytes = int64_t{1} << 20;
  if (term == 0) return 0;
  const int64_t fitting = kOneRoundBytes / (term * SizeOf(type.dtype));
  return term * std::clamp<int64_t>(fitting, 1, CountOf(hop.group) - 1);
}

// Each rank starts with one of the group's equal parts of its new shard.
Effort EffortOfParts(const TensorType& type, const Hop& hop) {
  const double needed = BytesNeeded(type, hop);
  const double members = CountOf(hop.group);
  return {needed * (members - 1) / members, needed / members, members - 1};
}

// A gather or a reduce-scatter of so many bytes in all may meet one peer in each of a few rounds.
Effort WithDoubling(Effort effort, double bytes) {
  const double members = effort.peers + 1;
  if (WorksByDoubling(static_cast<int64_t>(members), static_cast<int64_t>(bytes))) {
    effort.peers = std::ceil(std::log2(members));
    effort.latencies = std::max(effort.peers / 3, 1.0);  // Only the first waits for drifting ranks.
  }
  return effort;
}

// Where the parts are unequal, the rank with the largest sends that to all others.
Effort EffortOfGather(const TensorType& type, const Hop& hop) {
  const auto own = static_cast<double>(LargestShardBytes(type, hop.from));
  const double peers = CountOf(hop.group) - 1;
  return WithDoubling({own * peers, own, peers}, BytesNeeded(type, hop));
}

// Unless it only adds halos, some rank has none of what it needs.
Effort EffortOfExchange(const TensorType& type, const Hop& hop) {
  const double needed = BytesNeeded(type, hop);
  Effort effort = EffortOfHalos(type, hop).value_or(Effort{needed, 0, CountOf(hop.group) - 1.0});
  // A kernel that only copies its input is spared just the copy that the hop makes.
  if (effort.peers > 0 && !HasCopiedHalo(hop.to)) effort.bytes_handled = needed;
  return effort;
}

void RunAllToAll(Communicator& comm, const Collective& call, Scratch /*scratch*/) {
  AllToAll(comm, call.group, call.sends, call.receives);
}

constexpr Algorithm kExchange = {.effort = EffortOfExchange,
                                 .elements_received = ElementsLacking,
                                 .scratch_elements = NoScratch,
                                 .run = RunAllToAll};

constexpr Algorithm kAllGather = {
    .gathers_or_reduces = true,
    .uses_all_sends = false,
    .effort = EffortOfGather,
    .elements_received = ElementsLacking,
    .scratch_elements = NoScratch,
    .run = [](Communicator& comm, const Collective& call, Scratch /*scratch*/) {
      AllGather(comm, call.group, call.sends[call.group.self], call.receives);
    }};

// A reduce-scatter, which gives each member one share of the result, and then an all-gather.
constexpr Algorithm kAllReduce = {
    .gathers_or_reduces = true,
    .uses_all_sends = false,
    .uses_all_receives = false,
    .effort = [](const TensorType& type, const Hop& hop) -> Effort {
      const double needed = BytesNeeded(type, hop);
      const double members = CountOf(hop.group);
      return WithDoubling({2 * needed * (members - 1) / members, needed, members - 1, 2}, needed);
    },
    .elements_received =
        [](const Shape& shape, const Hop& hop, int rank) {
          const int64_t count = NumElements(BoxOf(shape, hop.to, rank).shape);
          const int64_t share = BoxOf({count}, {{{hop.group}}}, rank).shape[0];
          return ((CountOf(hop.group) - 1) * share) + (count - share);
        },
    .scratch_elements =
        [](const TensorType& type, const Hop& hop, bool /*by_hosts*/) {
          const int64_t count = NumElements(LargestShard(type.shape, hop.to));
          return RoomForTerms(type, hop, DivideUp(count, CountOf(hop.group)));
        },
    .run =
        [](Communicator& comm, const Collective& call, Scratch scratch) {
          const size_t self = call.group.self;
          AllReduce(comm, call.group, call.reduction, call.sends[self], call.receives[self],
                    scratch);
        }};

// Each member gets every other member's term of its own shard.
constexpr Algorithm kReduceScatter = {
    .gathers_or_reduces = true,
    .uses_all_receives = false,
    .effort = [](const TensorType& type, const Hop& hop) -> Effort {
      const double needed = BytesNeeded(type, hop);
      const double members = CountOf(hop.group);
      return WithDoubling({needed * (members - 1), needed * members, members - 1},
                          needed * members);
    },
    .elements_received =
        [](const Shape& shape, const Hop& hop, int rank) {
          return (CountOf(hop.group) - 1) * NumElements(BoxOf(shape, hop.to, rank).shape);
        },
    .scratch_elements =
        [](const TensorType& type, const Hop& hop, bool by_hosts) {
          const int64_t term = NumElements(LargestShard(type.shape, hop.to));
          // By hosts, a sum that is to leave the host lies beside a term that arrives.
          return std::max(RoomForTerms(type, hop, term), by_hosts ? 2 * term : 0);
        },
    .run =
        [](Communicator& comm, const Collective& call, Scratch scratch) {
          const View& result = call.receives[call.group.self];
          ReduceScatter(comm, call.group, call.reduction, call.sends, result, scratch);
        }};

constexpr Algorithm kAllToAll = {.effort = EffortOfParts,
                                 .elements_received = ElementsLacking,
                                 .scratch_elements = NoScratch,
                                 .run = RunAllToAll};

constexpr Algorithm kPermute = {
    .effort = [](const TensorType& type, const Hop& hop) -> Effort {
      return {BytesNeeded(type, hop), BytesNeeded(type, hop), 1};
    },
    .elements_received = ElementsLacking,
    .scratch_elements = NoScratch,
    .run =
        [](Communicator& comm, const Collective& call, Scratch /*scratch*/) {
          Permute(comm, {call.group.ranks[call.target], call.sends[call.target]},
                  {call.group.ranks[call.source], call.receives[call.source]});
        }};

}  // namespace

const Algorithm& AlgorithmOf(Pattern pattern) {
  // A slice is an exchange in which nothing is lacking.
  static constexpr std::array kByPattern = {kExchange, kAllGather, kAllReduce, kReduceScatter,
                                            kAllToAll, kPermute,   kExchange};
  return kByPattern.at(static_cast<size_t>(pattern));
}

}  // namespace partita
