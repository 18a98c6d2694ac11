#include "launch/runtime/job.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "collectives/control.h"
#include "tensor/hash.h"

namespace partita {

Job::Job(const LauncherRank& launcher, const RuntimeSettings& settings,
         LocalRanks::Interrupt interrupt)
    : dying_(world_.Connect({.shared_memory = false})), process_(getpid()) {
  CheckSeenByMpi(launcher, *dying_);
  // A rank that dies alone must say so before the others give up on it.
  constexpr double kLongestWait = 3;
  const double half = settings.timeout_seconds / 2;
  dying_->set_timeout(
      Communicator::Seconds(half > 0 ? std::min(half, kLongestWait) : kLongestWait));
  ranks_ =
      std::make_shared<LocalRanks>(JoinRanks(world_, settings), settings, std::move(interrupt));
}

bool Job::is_rank() const { return getpid() == process_; }

bool Job::DieTogether(const std::string& cause, const std::function<void()>& report) {
  try {
    if (ranks_->broken() || !AllEqual(*dying_, Hash(cause))) return false;
    if (dying_->rank() == 0) report();
    Barrier(*dying_);
    return true;
  } catch (const TransportError&) {
    return false;
  }
}

void Job::Leave() {
  if (!is_rank() || !MpiWorld::Running()) return;
  if (const std::optional<std::string> failure = ranks_->Leave()) {
    std::cerr << fmt::format("{}rank {} cannot go on: {}\n", kJobEnds, ranks_->first(), *failure);
    MpiWorld::Abort(1);
  }
}

}  // namespace partita
