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
