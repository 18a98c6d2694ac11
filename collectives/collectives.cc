#include "collectives/collectives.h"

#include <algorithm>
#include <map>
#include <optional>
#include <stdexcept>
#include <utility>

#include "collectives/doubling.h"
#include "tensor/layout.h"

namespace partita {
namespace {

void CopyUnlessSame(Communicator& comm, const View& from, const View& to) {
  if (from.data() != to.data()) comm.Then([=] { Copy(from, to); });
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

size_t LargestBytes(std::span<const View> views) {
  size_t largest = 0;
  for (const View& view : views) largest = std::max<size_t>(largest, view.bytes());
  return largest;
}

bool AreFewBytesOfMany(std::span<const View> blocks) {
  int64_t bytes = 0;
  for (const View& block : blocks) bytes += block.bytes();
  return WorksByDoubling(std::ssize(blocks), bytes);
}

// A group laid out as a table, with a row for each host. A column has one member from every host.
struct Tiers {
  std::vector<std::vector<size_t>> rows;  // Of indices in the group.
  Group within;                           // This rank's row.
  Group across;                           // And its column.

  std::vector<View> OnHost(std::span<const View> views, size_t row) const {
    std::vector<View> chosen;
    for (const size_t member : rows[row]) chosen.push_back(views[member]);
    return chosen;
  }
};

std::optional<Tiers> TiersOf(const Communicator& comm, const Group& group) {
  if (!group.by_hosts || comm.hosts().empty()) return std::nullopt;
  std::map<int, std::vector<size_t>> by_host;
  for (size_t i = 0; i < group.ranks.size(); ++i)
    by_host[comm.hosts()[group.ranks[i]]].push_back(i);
  const auto own = by_host.find(comm.hosts()[comm.rank()]);
  if (by_host.size() == 1 || own->second.size() == 1) return std::nullopt;
  const size_t column = std::ranges::find(own->second, group.self) - own->second.begin();
  const size_t row = std::distance(by_host.begin(), own);
  Tiers tiers = {{}, Group(std::vector<int>(), column), Group(std::vector<int>(), row)};
  for (const size_t member : own->second) tiers.within.ranks.push_back(group.ranks[member]);
  for (const auto& [host, members] : by_host) {
    if (members.size() != own->second.size()) return std::nullopt;
    tiers.rows.push_back(members);
    tiers.across.ranks.push_back(group.ranks[members[column]]);
  }
  return tiers;
}

void ReduceDirectly(Communicator& comm, const Group& group, Reduction reduction,
                    std::span<const View> terms, const View& result, std::span<std::byte> scratch) {
  const size_t largest = LargestBytes(terms);
  if (largest == 0) return;
  if (AreFewBytesOfMany(terms)) {
    ReduceByHalving(comm, group, reduction, terms, result);
    return;
  }
  const size_t per_round = scratch.size() / largest;
  if (per_round == 0) throw std::logic_error("the scratch memory of a reduction is too small");

  CopyUnlessSame(comm, terms[group.self], result);
  const Window staged = DenseWindow(result.window.shape);
  for (size_t first = 1; first < group.ranks.size(); first += per_round) {
    std::vector<Message> outgoing;
    std::vector<Message> incoming;
    for (size_t i = 0; i < per_round && first + i < group.ranks.size(); ++i) {
      const size_t to = group.Ahead(first + i);
      outgoing.push_back({group.ranks[to], terms[to]});
      incoming.push_back({group.ranks[group.Behind(first + i)],
                          {result.dtype, scratch.data() + (i * largest), staged}});
    }
    comm.Exchange(std::move(outgoing), incoming);
    comm.Then([=] {
      for (const Message& message : incoming) Accumulate(reduction, message.view, result);
    });
  }
}

}  // namespace

void AllToAll(Communicator& comm, const Group& group, std::span<const View> sends,
              std::span<const View> receives) {
  std::vector<Message> outgoing;
  std::vector<Message> incoming;
  for (size_t distance = 1; distance < group.ranks.size(); ++distance) {
    const size_t to = group.Ahead(distance);
    const size_t from = group.Behind(distance);
    outgoing.push_back({group.ranks[to], sends[to]});
    incoming.push_back({group.ranks[from], receives[from]});
  }
  CopyUnlessSame(comm, sends[group.self], receives[group.self]);
  comm.Exchange(std::move(outgoing), std::move(incoming));
}

void AllGather(Communicator& comm, const Group& group, const View& mine,
               std::span<const View> parts) {
  const std::optional<Tiers> tiers = TiersOf(comm, group);
  // Working by hosts would leave a message for each host's block within the host.
  if (AreFewBytesOfMany(parts) && (!tiers || tiers->rows.size() > tiers->within.ranks.size())) {
    GatherByDoubling(comm, group, mine, parts);
    return;
  }
  if (!tiers) {
    AllToAll(comm, group, std::vector<View>(group.ranks.size(), mine), parts);
    return;
  }
  const Group& within = tiers->within;
  std::vector<View> column;
  std::vector<Message> outgoing;
  std::vector<Message> incoming;
  for (const std::vector<size_t>& row : tiers->rows) {
    column.push_back(parts[row[within.self]]);
    for (size_t distance = 1; distance < row.size(); ++distance) {
      const size_t from = within.Behind(distance);
      outgoing.push_back({within.ranks[within.Ahead(distance)], column.back()});
      incoming.push_back({within.ranks[from], parts[row[from]]});
    }
  }
  AllGather(comm, tiers->across, mine, column);
  comm.Exchange(std::move(outgoing), std::move(incoming));
}

void Permute(Communicator& comm, const Message& send, const Message& receive) {
  if (send.peer == comm.rank()) {
    CopyUnlessSame(comm, send.view, receive.view);
  } else {
    comm.Exchange({send}, {receive});
  }
}

void ReduceScatter(Communicator& comm, const Group& group, Reduction reduction,
                   std::span<const View> terms, const View& result, std::span<std::byte> scratch) {
  const std::optional<Tiers> tiers = TiersOf(comm, group);
  const size_t largest = tiers ? LargestBytes(terms) : 0;
  if (!tiers || scratch.size() < 2 * largest ||
      (AreFewBytesOfMany(terms) && tiers->rows.size() > tiers->within.ranks.size())) {
    ReduceDirectly(comm, group, reduction, terms, result, scratch);
    return;
  }
  // Each member sums its host's terms for the members that have its place on the other hosts.
  const Group& across = tiers->across;
  ReduceDirectly(comm, tiers->within, reduction, tiers->OnHost(terms, across.self), result,
                 scratch);
  const View staged = {result.dtype, scratch.data() + largest, DenseWindow(result.window.shape)};
  for (size_t distance = 1; distance < across.ranks.size(); ++distance) {
    const std::vector<View> theirs = tiers->OnHost(terms, across.Ahead(distance));
    const View sum = {result.dtype, scratch.data(),
                      DenseWindow(theirs[tiers->within.self].window.shape)};
    ReduceDirectly(comm, tiers->within, reduction, theirs, sum, scratch.subspan(largest));
    comm.Exchange({{across.ranks[across.Ahead(distance)], sum}},
                  {{across.ranks[across.Behind(distance)], staged}});
    comm.Then([=] { Accumulate(reduction, staged, result); });
  }
}

void AllReduce(Communicator& comm, const Group& group, Reduction reduction, const View& terms,
               const View& result, std::span<std::byte> scratch) {
  const std::optional<Tiers> tiers = TiersOf(comm, group);
  const auto reduce = [&](const Group& among, const View& from, const View& to) {
    const std::vector<View> shares = Shares(to, among.ranks.size());
    const View& mine = shares[among.self];
    ReduceDirectly(comm, among, reduction, Shares(from, among.ranks.size()), mine, scratch);
    if (tiers) AllReduce(comm, tiers->across, reduction, mine, mine, scratch);
    AllGather(comm, among, mine, shares);
  };
  if (!tiers || result.size() == 0) {
    reduce(group, terms, result);
    return;
  }
  // A member's share within its host is larger than that within the group, and must fit too.
  const int64_t most = std::ssize(scratch) / SizeOf(result.dtype) * std::ssize(tiers->within.ranks);
  const size_t rounds = DivideUp(result.size(), most);
  const std::vector<View> from = Shares(terms, rounds);
  const std::vector<View> to = Shares(result, rounds);
  for (size_t i = 0; i < rounds; ++i) reduce(tiers->within, from[i], to[i]);
}

}  // namespace partita
