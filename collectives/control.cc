#include "collectives/control.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <future>
#include <utility>

#include "tensor/error.h"

namespace partita {
namespace {

void Send(Communicator& comm, int peer, std::string& bytes) {
  int64_t size = std::ssize(bytes);
  comm.Exchange({{peer, BytesView(&size, sizeof(size))}, {peer, BytesView(bytes.data(), size)}},
                {});
}

std::string Receive(Communicator& comm, int peer) {
  int64_t size = 0;
  comm.Exchange({}, {{peer, BytesView(&size, sizeof(size))}});
  std::string bytes(size, '\0');
  comm.Exchange({}, {{peer, BytesView(bytes.data(), size)}});
  return bytes;
}

// An outcome is empty for success, and otherwise one of these letters followed by the message.
constexpr char kInputError = 'i';
constexpr char kStrategyError = 's';
constexpr char kOtherError = 'o';

std::string OutcomeOf(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const TransportError&) {
    throw;
  } catch (const StrategyError& error) {
    return kStrategyError + std::string(error.what());
  } catch (const InputError& error) {
    return kInputError + std::string(error.what());
  } catch (const std::exception& error) {
    return kOtherError + std::string(error.what());
  }
}

void ThrowIfFailed(const std::string& outcome) {
  if (outcome.empty()) return;
  const std::string message = outcome.substr(1);
  if (outcome[0] == kStrategyError) throw StrategyError("{}", message);
  if (outcome[0] == kInputError) throw InputError("{}", message);
  throw std::runtime_error(message);
}

}  // namespace

// In round k each member hears from the one 2^k behind it, and so in the end from all.
std::array<uint64_t, 2> Extremes(Communicator& comm, std::span<const int> members, size_t self,
                                 uint64_t value) {
  std::array<uint64_t, 2> range = {value, value};
  std::array<uint64_t, 2> heard{};
  const size_t count = members.size();
  for (size_t distance = 1; distance < count; distance *= 2) {
    comm.Exchange(
        {{members[(self + distance) % count], BytesView(range.data(), sizeof(range))}},
        {{members[(self + count - distance) % count], BytesView(heard.data(), sizeof(heard))}});
    range = {std::min(range[0], heard[0]), std::max(range[1], heard[1])};
  }
  return range;
}

bool AllEqual(Communicator& comm, uint64_t value) {
  const auto [least, greatest] = Extremes(comm, comm.everyone(), comm.rank(), value);
  return least == greatest;
}

void Barrier(Communicator& comm) { AllEqual(comm, 0); }

// A binomial tree: a rank's parent is the rank without its highest bit.
std::string Broadcast(Communicator& comm, std::string bytes) {
  const int highest = static_cast<int>(std::bit_floor(static_cast<unsigned>(comm.rank())));
  if (comm.rank() != 0) bytes = Receive(comm, comm.rank() - highest);
  for (int bit = std::max(2 * highest, 1); comm.rank() + bit < comm.size(); bit *= 2) {
    Send(comm, comm.rank() + bit, bytes);
  }
  return bytes;
}

std::vector<std::string> GatherToRoot(Communicator& comm, std::string bytes) {
  if (comm.rank() != 0) {
    Send(comm, 0, bytes);
    return {};
  }
  std::vector<std::string> all = {std::move(bytes)};
  for (int peer = 1; peer < comm.size(); ++peer) all.push_back(Receive(comm, peer));
  return all;
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

void Together(Communicator& comm, const std::function<void()>& action) {
  const std::string own = OutcomeOf(action);
  if (AllEqual(comm, own.empty() ? 0 : 1) && own.empty()) return;
  std::vector<std::string> all = GatherToRoot(comm, own.empty() ? "" : HostName() + '\n' + own);
  const bool everywhere = std::ranges::none_of(all, &std::string::empty);
  std::string first;
  for (size_t rank = 0; rank < all.size() && first.empty(); ++rank) {
    if (all[rank].empty()) continue;
    const size_t end = all[rank].find('\n');
    first = all[rank].substr(end + 1);
    if (!everywhere) first += fmt::format(" (rank {} on host {})", rank, all[rank].substr(0, end));
  }
  ThrowIfFailed(Broadcast(comm, first));
}

void OnRoot(Communicator& comm, const std::function<void()>& action) {
  const std::string busy = "busy";
  std::string outcome;
  if (comm.rank() != 0) {
    while ((outcome = Broadcast(comm, "")) == busy) {
    }
  } else if (comm.size() == 1 || comm.timeout() == Communicator::Seconds::zero()) {
    outcome = Broadcast(comm, OutcomeOf(action));
  } else {
    std::future<std::string> work = std::async(std::launch::async, OutcomeOf, action);
    while (work.wait_for(comm.timeout() / 4) != std::future_status::ready) Broadcast(comm, busy);
    outcome = Broadcast(comm, work.get());
  }
  ThrowIfFailed(outcome);
}

}  // namespace partita
