// Messages between the ranks of one host, through a ring in shared memory for each pair.
//
// A ring is small enough to stay in the caches, so a message costs one pass over the sender's
// memory and one over the receiver's, whatever their strides and whoever allocated them. A sender
// whose message fits the ring does not wait for the receiver.
#pragma once

#include <cstdint>
#include <vector>

#include "collectives/communicator.h"
#include "tensor/row_walk.h"

namespace partita {

// Members are numbered within the host.
class Rings {
 public:
  static int64_t DefaultRingBytes(int members);
  // The size of one member's part of the shared memory, which holds the rings that lead to that
  // member. The memory must start as zeros.
  static int64_t BytesOfMember(int members, int64_t ring_bytes);

  // `ring_bytes` is a multiple of kAlignment.
  Rings(Buffer memory, int members, int self, int64_t ring_bytes);

  void Clear() { pending_.clear(); }
  void Post(int member, const View& view, bool sending);

  // Copies what can be copied without waiting, and returns whether there was anything.
  bool Advance();
  bool done() const { return pending_.empty(); }
  std::vector<int> LateMembers() const;

  // Gives the core away until a peer has written or read, or for `longest`.
  void Sleep(Communicator::Seconds longest);

 private:
  struct Pending {
    int member;
    bool sending;
    std::byte* data;
    int64_t element_bytes;
    RowWalk walk;
    int64_t elements;
    int64_t copied = 0;
  };

  std::byte* PartOf(int member) const;
  bool Copy(Pending& message);

  Buffer memory_;
  int members_;
  int self_;
  int64_t ring_bytes_;
  std::vector<Pending> pending_;
  std::vector<int64_t> busy_;  // For each ring: the last round in which a message was left in it.
  int64_t round_ = 0;
};

}  // namespace partita
