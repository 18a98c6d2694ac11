#include "collectives/mpi/rings.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <ctime>
#include <utility>

namespace partita {
namespace {

// Two cache lines, since processors fetch them in pairs.
constexpr int64_t kApart = 128;
// The receiver starts on one piece while the sender writes the next.
constexpr int64_t kPieceBytes = int64_t{32} << 10;

// Says whether a member sleeps, so that its peers wake it. It lies at the start of the member's
// part of the shared memory.
struct alignas(kApart) Bell {
  std::atomic<uint32_t> asleep;
};

// These lie before a ring's bytes. They count all bytes that have ever been written and read.
struct RingCounters {
  alignas(kApart) std::atomic<int64_t> written;
  alignas(kApart) std::atomic<int64_t> read;
};

int64_t RingSpan(int64_t ring_bytes) {
  return int64_t{sizeof(RingCounters)} + RoundUp(ring_bytes, kApart);
}

Bell& BellAt(std::byte* part) { return *reinterpret_cast<Bell*>(part); }

void Wake(Bell& bell) {
  if (bell.asleep.load() != 0 && bell.asleep.exchange(0) != 0)
    syscall(SYS_futex, &bell.asleep, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

}  // namespace

int64_t Rings::DefaultRingBytes(int members) {
  constexpr int64_t kBytesOfMember = int64_t{1} << 20;
  constexpr int64_t kSmallest = int64_t{16} << 10;
  constexpr int64_t kLargest = int64_t{256} << 10;
  return std::clamp(kBytesOfMember / members / kSmallest * kSmallest, kSmallest, kLargest);
}

int64_t Rings::BytesOfMember(int members, int64_t ring_bytes) {
  return int64_t{sizeof(Bell)} + ((members - 1) * RingSpan(ring_bytes));
}

Rings::Rings(Buffer memory, int members, int self, int64_t ring_bytes)
    : memory_(std::move(memory)),
      members_(members),
      self_(self),
      ring_bytes_(ring_bytes),
      busy_(size_t{2} * members) {}

std::byte* Rings::PartOf(int member) const {
  return memory_.get() + (member * BytesOfMember(members_, ring_bytes_));
}

void Rings::Post(int member, const View& view, bool sending) {
  pending_.push_back({member, sending, view.data(), SizeOf(view.dtype),
                      RowWalk(view.window.shape, {view.window.strides}), view.size()});
}

// Every piece starts on a cache line, so no element wraps around the ring's end.
bool Rings::Copy(Pending& message) {
  const int from = message.sending ? self_ : message.member;
  const int to = message.sending ? message.member : self_;
  std::byte* ring =
      PartOf(to) + sizeof(Bell) + ((from - (from > to ? 1 : 0)) * RingSpan(ring_bytes_));
  auto& counters = *reinterpret_cast<RingCounters*>(ring);
  std::atomic<int64_t>& own = message.sending ? counters.written : counters.read;
  const int64_t position = own.load(std::memory_order_relaxed);
  const int64_t limit =
      message.sending ? counters.read.load() + ring_bytes_ : counters.written.load();
  if (limit == position) return false;
  const int64_t size = message.element_bytes;
  const int64_t offset = position % ring_bytes_;
  const int64_t bytes = std::min({limit - position, ring_bytes_ - offset, kPieceBytes,
                                  (message.elements - message.copied) * size});
  std::byte* staged = ring + sizeof(RingCounters) + offset;
  const int64_t step = message.walk.step(0);
  message.walk.ForEachPart(message.copied, bytes / size, [&](int64_t at, int64_t count) {
    if (message.sending) {
      CopyRow(message.data + (at * size), step, staged, 1, count, size);
    } else {
      CopyRow(staged, 1, message.data + (at * size), step, count, size);
    }
    staged += count * size;
  });
  message.copied += bytes / size;
  own.store(position + RoundUp(bytes, kAlignment));
  Wake(BellAt(PartOf(message.member)));
  return true;
}

bool Rings::Advance() {
  bool moved = false;
  ++round_;
  for (Pending& message : pending_) {
    int64_t& busy = busy_[(2 * message.member) + (message.sending ? 1 : 0)];
    if (busy == round_) continue;
    moved = Copy(message) || moved;
    if (message.copied < message.elements) busy = round_;
  }
  std::erase_if(pending_,
                [](const Pending& message) { return message.copied == message.elements; });
  return moved;
}

std::vector<int> Rings::LateMembers() const {
  std::vector<int> late;
  for (const Pending& message : pending_) late.push_back(message.member);
  return late;
}

// No wake-up is lost. A peer moves a counter and then looks at the bell, while this rank sets the
// bell and then looks at the counters. So at least one of them sees what the other has done.
void Rings::Sleep(Communicator::Seconds longest) {
  Bell& bell = BellAt(PartOf(self_));
  bell.asleep.store(1);
  if (!Advance()) {
    const timespec limit = {0, static_cast<int64_t>(std::min(longest.count(), 0.5) * 1e9)};
    syscall(SYS_futex, &bell.asleep, FUTEX_WAIT, 1, &limit, nullptr, 0);
  }
  bell.asleep.store(0);
}

}  // namespace partita
