#include "engine/pipeline/courier.h"

#include "proto/pipeline.h"
#include "tensor/error.h"
#include "tensor/text.h"

namespace partita {

Courier::Courier(const pb::Plan& plan, Holdings& holdings, Communicator& comm)
    : plan_(plan),
      holdings_(holdings),
      comm_(comm),
      outgoing_(plan.tensors_size()),
      incoming_(plan.tensors_size(), -1),
      ways_(plan.pipeline().links_size()) {
  for (int l = 0; l < std::ssize(ways_); ++l) {
    if (link(l).commits()) continue;
    outgoing_[link(l).from()].push_back(l);
    incoming_[link(l).to()] = l;
  }
}

bool Courier::InBackground(int index) const {
  return !link(index).commits() && !Slices(plan_, link(index)) && !Joins(plan_, link(index));
}

Parcels Courier::ParcelsFor(int index, int micro_batch) const {
  const Shard& from = holdings_.ShardOf(link(index).from(), micro_batch);
  const Team& team = holdings_.ShardOf(link(index).to(), micro_batch).layout.team;
  return ParcelsOf(
      from.type.shape, from.layout, {team.first, team.SizeAmong(comm_.size())},
      [&](int rank) { return BoxWanted(plan_, link(index), micro_batch, rank); }, comm_.rank());
}

template <typename Action>
void Courier::OnLink(int index, int micro_batch, Action action) {
  try {
    action();
  } catch (const Timeout& error) {
    throw TransportError(fmt::format("{} in the sending of \"{}\" for micro-batch {}", error.what(),
                                     Printable(plan_.tensors(link(index).to()).name()),
                                     micro_batch));
  }
}

void Courier::Expect(int index, int micro_batch) {
  const int to = link(index).to();
  const Box& box = holdings_.ShardOf(to, micro_batch).box;
  std::unique_ptr<Flight> flight =
      comm_.Start({},
                  MessagesOf(ParcelsFor(index, micro_batch).receives,
                             holdings_.ViewOf(to, micro_batch), box, comm_.rank()),
                  1 + index);
  bytes_received_ += flight->bytes_received();
  ways_[index].arriving.push_back({micro_batch, std::move(flight)});
}

void Courier::Send(int index, int micro_batch) {
  const int from = link(index).from();
  const int to = link(index).to();
  const Parcels parcels = ParcelsFor(index, micro_batch);
  const View view = holdings_.ViewOf(from, micro_batch);
  const Box& box = holdings_.ShardOf(from, micro_batch).box;
  if (holdings_.IsHere(to)) {
    CopyOwn(parcels, view, box, holdings_.ViewOf(to, micro_batch),
            holdings_.ShardOf(to, micro_batch).box, comm_.rank());
  }
  ways_[index].leaving.push_back(
      {micro_batch, comm_.Start(MessagesOf(parcels.sends, view, box, comm_.rank()), {}, 1 + index),
       holdings_.MemoryOf(from, micro_batch)});
}

void Courier::MoveNow(int index, int micro_batch) {
  const pb::Link& moved = link(index);
  const int64_t before = comm_.bytes_received();
  OnLink(index, micro_batch, [&] {
    Deliver(comm_, ParcelsFor(index, micro_batch), holdings_.ViewOf(moved.from(), micro_batch),
            holdings_.ShardOf(moved.from(), micro_batch).box,
            holdings_.ViewOf(moved.to(), micro_batch),
            BoxWanted(plan_, moved, micro_batch, comm_.rank()));
  });
  bytes_received_ += comm_.bytes_received() - before;
}

void Courier::Finish(int index, std::deque<Trip>& trips, size_t keep) {
  for (; trips.size() > keep; trips.pop_front())
    OnLink(index, trips.front().micro_batch, [&] { trips.front().flight->Wait(); });
}

void Courier::Begin() {
  for (int l = 0; l < std::ssize(ways_); ++l) {
    ways_[l].fetched = -1;
    if (!InBackground(l) || !holdings_.IsHere(link(l).to())) continue;
    Expect(l, plan_.tensors(link(l).to()).each() ? 0 : plan_.micro_batches() - 1);
  }
  for (const pb::Port& port : plan_.inputs()) {
    if (holdings_.IsHere(port.tensor())) Dispatch(port.tensor(), plan_.micro_batches() - 1);
  }
}

void Courier::Fetch(int tensor, int micro_batch) {
  const int index = incoming_[tensor];
  if (index < 0 || micro_batch <= ways_[index].fetched) return;
  const bool each = plan_.tensors(tensor).each();
  ways_[index].fetched = each ? micro_batch : INT_MAX;
  if (Slices(plan_, link(index))) {
    Fetch(link(index).from(), micro_batch);
    MoveNow(index, micro_batch);
    return;
  }
  Finish(index, ways_[index].arriving, 0);
  if (each && micro_batch + 1 < plan_.micro_batches()) Expect(index, micro_batch + 1);
}

void Courier::MakeRoom(int tensor) {
  const pb::Tensor& described = plan_.tensors(tensor);
  const bool overwrites = described.storage() == pb::Tensor::overwrite;
  for (const int index : outgoing_[overwrites ? described.base() : tensor])
    Finish(index, ways_[index].leaving, overwrites ? 0 : link(index).window() - 1);
}

void Courier::Dispatch(int tensor, int micro_batch) {
  const bool last = micro_batch == plan_.micro_batches() - 1;
  for (const int index : outgoing_[tensor]) {
    const int to = link(index).to();
    if (Joins(plan_, link(index))) {
      MoveNow(index, micro_batch);
      if (last) Dispatch(to, micro_batch);
    } else if (InBackground(index) && (last || plan_.tensors(to).each())) {
      Send(index, micro_batch);
    }
  }
}

void Courier::End() {
  for (int l = 0; l < std::ssize(ways_); ++l) {
    Finish(l, ways_[l].arriving, 0);
    Finish(l, ways_[l].leaving, 0);
  }
}

void Courier::Commit() {
  for (int l = 0; l < std::ssize(ways_); ++l) {
    if (link(l).commits() && holdings_.IsHere(link(l).to())) MoveNow(l, 0);
  }
}

void Courier::Abandon() {
  for (Way& way : ways_) way = {};
}

}  // namespace partita
