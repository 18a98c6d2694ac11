#include "collectives/mpi/desk.h"

#include <algorithm>

namespace partita {

void Desk::Post(Requests& requests, int peer, void* data, int64_t bytes, bool sending,
                Tag tag) const {
  if (bytes > 0) requests.Post(comm_, {peer, BytesView(data, bytes)}, sending, tag, INT32_MAX);
}

bool Desk::Attend() {
  if (!service_) return false;
  outgoing_.remove_if([](Letter& reply) { return reply.requests.Test(); });
  int arrived = 0;
  MPI_Status status;
  MPI_Iprobe(MPI_ANY_SOURCE, kRequestTag, comm_, &arrived, &status);
  if (arrived != 0) {
    int count = 0;
    MPI_Get_count(&status, MPI_BYTE, &count);
    Letter& request = incoming_[status.MPI_SOURCE];
    request.bytes.resize(count);
    Post(request.requests, status.MPI_SOURCE, request.bytes.data(), count, /*sending=*/false,
         kRequestTag);
  }
  const auto whole =
      std::ranges::find_if(incoming_, [](auto& entry) { return entry.second.requests.Test(); });
  if (whole == incoming_.end()) return false;
  const int peer = whole->first;
  Letter& reply =
      outgoing_.emplace_back(Letter{service_(peer, incoming_.extract(whole).mapped().bytes)});
  reply.size = std::ssize(reply.bytes);
  Post(reply.requests, peer, &reply.size, sizeof(reply.size), /*sending=*/true, kReplyTag);
  Post(reply.requests, peer, reply.bytes.data(), reply.size, /*sending=*/true, kReplyTag);
  asked_at_ = std::chrono::steady_clock::now();
  return true;
}

bool Desk::is_busy() const {
  return service_ && (!outgoing_.empty() || !incoming_.empty() ||
                      std::chrono::steady_clock::now() - asked_at_ < std::chrono::seconds(1));
}

void Desk::Ask(std::string request) {
  outgoing_.remove_if([](Letter& earlier) { return earlier.requests.Test(); });
  Letter& own = outgoing_.emplace_back(Letter{std::move(request)});
  Post(own.requests, 0, own.bytes.data(), std::ssize(own.bytes), /*sending=*/true, kRequestTag);
}

Requests Desk::Expect(void* into, int64_t bytes) const {
  Requests requests;
  Post(requests, 0, into, bytes, /*sending=*/false, kReplyTag);
  return requests;
}

}  // namespace partita
