#include "collectives/communicator.h"

#include <fmt/format.h>

#include <algorithm>

namespace partita {

namespace {

bool IsEmpty(const Message& message) { return message.view.size() == 0; }

}  // namespace

void Communicator::Exchange(std::vector<Message> sends, std::vector<Message> receives) {
  std::erase_if(sends, IsEmpty);
  std::erase_if(receives, IsEmpty);
  if (sends.empty() && receives.empty()) return;
  Transport(sends, receives);
  for (const Message& message : receives) bytes_received_ += message.view.bytes();
}

std::unique_ptr<Flight> Communicator::Start(std::vector<Message> sends,
                                            std::vector<Message> receives, int channel) {
  std::erase_if(sends, IsEmpty);
  std::erase_if(receives, IsEmpty);
  std::unique_ptr<Flight> flight = StartTransport(sends, receives, channel);
  int64_t bytes = 0;
  for (const Message& message : receives) bytes += message.view.bytes();
  bytes_received_ += bytes;
  flight->set_bytes_received(bytes);
  return flight;
}

void Communicator::Poll() {
  if (!interrupt_ || deferred_) return;
  const auto now = std::chrono::steady_clock::now();
  if (now - polled_ < kPollPeriod) return;
  polled_ = now;
  if (interrupt_()) throw Interrupted();
}

Timeout Communicator::TimedOut(const std::vector<int>& late_peers, const std::string& cause) const {
  return Timeout(fmt::format("{}rank {} {} {:g} s for {}", cause, rank_, Timeout::kWords,
                             timeout_.count(), RanksText(late_peers)));
}

std::string RanksText(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    runs.push_back(first == last ? std::to_string(ranks[first])
                                 : fmt::format("{}-{}", ranks[first], ranks[last]));
  }
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", fmt::join(runs, ", "));
}

}  // namespace partita
