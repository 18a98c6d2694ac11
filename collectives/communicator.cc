#include "collectives/communicator.h"

#include <fmt/format.h>

#include <algorithm>

namespace partita {

void Communicator::Exchange(std::vector<Message> sends, std::vector<Message> receives) {
  const auto empty = [](const Message& message) { return message.view.size() == 0; };
  std::erase_if(sends, empty);
  std::erase_if(receives, empty);
  if (sends.empty() && receives.empty()) return;
  Transport(sends, receives);
  for (const Message& message : receives) bytes_received_ += message.view.bytes();
}

void Communicator::Poll() {
  if (!interrupt_ || deferred_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - polled_ < kPollPeriod) return;
  polled_ = now;
  if (interrupt_()) throw Interrupted();
}

Timeout Communicator::TimedOut(std::vector<int> late_peers) const {
  std::ranges::sort(late_peers);
  late_peers.erase(std::unique(late_peers.begin(), late_peers.end()), late_peers.end());
  return Timeout(fmt::format("rank {} timed out after waiting {:g} s for rank{} {}", rank_,
                             timeout_.count(), late_peers.size() == 1 ? "" : "s",
                             fmt::join(late_peers, ", ")));
}

}  // namespace partita
