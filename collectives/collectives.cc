#include "collectives/collectives.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "graph/sharding/layout.h"

namespace partita {
namespace {

void CopyUnlessSame(const View& from, const View& to) {
  if (from.data() != to.data()) Copy(from, to);
}

// Each member starts with its next neighbour, so that no rank is everyone's first peer.
size_t Ahead(const Group& group, size_t distance) {
  return (group.self + distance) % group.ranks.size();
}

size_t Behind(const Group& group, size_t distance) {
  return Ahead(group, group.ranks.size() - distance);
}

std::vector<View> Shares(const View& dense, size_t count) {
  const Cut cut = {{{static_cast<int>(count), 1}}};
  std::vector<View> shares;
  for (int64_t i = 0; std::cmp_less(i, count); ++i) {
    const int64_t start = PieceStart(dense.size(), cut, i);
    const int64_t size = PieceStart(dense.size(), cut, i + 1) - start;
    shares.push_back({dense.dtype, dense.data(), {{size}, {1}, start}});
  }
  return shares;
}

}  // namespace

void AllToAll(Communicator& comm, const Group& group, std::span<const View> sends,
              std::span<const View> receives) {
  std::vector<Message> outgoing;
  std::vector<Message> incoming;
  for (size_t distance = 1; distance < group.ranks.size(); ++distance) {
    const size_t to = Ahead(group, distance);
    const size_t from = Behind(group, distance);
    outgoing.push_back({group.ranks[to], sends[to]});
    incoming.push_back({group.ranks[from], receives[from]});
  }
  CopyUnlessSame(sends[group.self], receives[group.self]);
  comm.Exchange(std::move(outgoing), std::move(incoming));
}

void AllGather(Communicator& comm, const Group& group, const View& mine,
               std::span<const View> parts) {
  AllToAll(comm, group, std::vector<View>(group.ranks.size(), mine), parts);
}

void Permute(Communicator& comm, const Message& send, const Message& receive) {
  if (send.peer == comm.rank()) {
    CopyUnlessSame(send.view, receive.view);
  } else {
    comm.Exchange({send}, {receive});
  }
}

void ReduceScatter(Communicator& comm, const Group& group, Reduction reduction,
                   std::span<const View> terms, const View& result, std::span<std::byte> scratch) {
  size_t largest = 0;
  for (const View& term : terms) largest = std::max<size_t>(largest, term.bytes());
  if (largest == 0) return;
  const size_t per_round = scratch.size() / largest;
  if (per_round == 0) throw std::logic_error("the scratch memory of a reduction is too small");

  CopyUnlessSame(terms[group.self], result);
  const Window staged = DenseWindow(result.window.shape);
  for (size_t first = 1; first < group.ranks.size(); first += per_round) {
    std::vector<Message> outgoing;
    std::vector<Message> incoming;
    for (size_t i = 0; i < per_round && first + i < group.ranks.size(); ++i) {
      const size_t to = Ahead(group, first + i);
      outgoing.push_back({group.ranks[to], terms[to]});
      incoming.push_back({group.ranks[Behind(group, first + i)],
                          {result.dtype, scratch.data() + (i * largest), staged}});
    }
    comm.Exchange(std::move(outgoing), incoming);
    for (const Message& message : incoming) Accumulate(reduction, message.view, result);
  }
}

void AllReduce(Communicator& comm, const Group& group, Reduction reduction, const View& terms,
               const View& result, std::span<std::byte> scratch) {
  const std::vector<View> shares = Shares(result, group.ranks.size());
  const View& mine = shares[group.self];
  ReduceScatter(comm, group, reduction, Shares(terms, group.ranks.size()), mine, scratch);
  AllGather(comm, group, mine, shares);
}

}  // namespace partita
