#include "launch/runtime/local_ranks.h"

#include <utility>

#include "collectives/collectives.h"
#include "collectives/control.h"
#include "tensor/error.h"
#include "tensor/hash.h"

namespace partita {
namespace {

// Marks a thread that works for a rank. User code that it calls must not wait for the ranks.
class Working {
 public:
  Working() { active = true; }
  Working(const Working&) = delete;
  Working& operator=(const Working&) = delete;
  ~Working() { active = false; }

  static inline thread_local bool active = false;
};

}  // namespace

LocalRanks::LocalRanks(int threads, RuntimeSettings settings, Interrupt interrupt) {
  if (threads < 1 || threads > kMaxThreadRanks) {
    throw InputError("one process holds from 1 to {} ranks, not {}", kMaxThreadRanks, threads);
  }
  settings.timeout_seconds = 0;  // A thread is never lost.
  runtimes_.resize(threads);
  threads_.emplace(threads).Run([&](Communicator& comm) {
    runtimes_[comm.rank()] = std::make_unique<Runtime>(comm, settings);
  });
  runtimes_[0]->comm().set_interrupt(std::move(interrupt));
}

LocalRanks::LocalRanks(std::unique_ptr<Communicator> comm, const RuntimeSettings& settings,
                       Interrupt interrupt)
    : comm_(std::move(comm)) {
  runtimes_.push_back(std::make_unique<Runtime>(*comm_, settings));
  comm_->set_interrupt(std::move(interrupt));
}

std::unique_lock<std::mutex> LocalRanks::TakeTurn() {
  if (Working::active) throw InputError("a custom operator cannot itself run Partita's operators");
  return std::unique_lock(turn_);
}

void LocalRanks::Each(const std::function<void(const Runtime&, size_t slot)>& action) {
  const std::unique_lock lock = TakeTurn();
  runtimes_[0]->comm().defer_interrupt(false);
  if (threads_) {
    threads_->Run([&](Communicator& comm) {
      const Working working;
      action(*runtimes_[comm.rank()], comm.rank());
    });
    return;
  }
  if (broken_) throw TransportError("the job cannot go on after this: " + *broken_);
  try {
    const Working working;
    action(*runtimes_[0], 0);
  } catch (const TransportError& error) {
    runtimes_[0]->LogError(error.what());
    broken_ = error.what();
    throw;
  }
}

void LocalRanks::Alone(const std::function<void()>& action) {
  const std::scoped_lock lock(turn_);
  action();
}

Claim InStep(const std::string& does) {
  return {"the processes are out of step", does,
          "all must make the same calls in the same order, and asnumpy(), float() and print() of a "
          "sharded tensor are such calls"};
}

void LocalRanks::Agree(const std::string& does, uint64_t digest,
                       const std::function<std::vector<Claim>()>& details) {
  if (!spans_processes()) return;
  Each([&](const Runtime& runtime, size_t /*slot*/) {
    try {
      partita::Agree(runtime.comm(), Hash(does, digest), [&] {
        std::vector<Claim> claims = details ? details() : std::vector<Claim>();
        claims.insert(claims.begin(), InStep(does));
        return claims;
      });
    } catch (const Timeout& error) {
      throw TransportError(
          fmt::format("{} to join it as it {}; {}", error.what(), does, InStep(does).advice));
    }
  });
}

std::string LocalRanks::Share(std::string bytes, int root) {
  if (!spans_processes()) return bytes;
  Agree(fmt::format("takes part in a broadcast from rank {}", root));
  Each([&](const Runtime& runtime, size_t /*slot*/) {
    if (root != 0) {
      std::vector<std::string> all =
          GatherToRoot(runtime.comm(), first() == root ? std::move(bytes) : "");
      bytes = all.empty() ? "" : std::move(all[root]);
    }
    bytes = Broadcast(runtime.comm(), std::move(bytes));
  });
  return bytes;
}

std::vector<bool> LocalRanks::Any(std::vector<bool> flags, const std::string& does,
                                  uint64_t digest) {
  if (!spans_processes()) return flags;
  Agree(does, Mix(digest, flags.size()));
  const Tensor bytes = Tensor::Of({DType::kUInt8, {std::ssize(flags)}}, flags);
  std::vector<std::byte> scratch(flags.size());
  Each([&](const Runtime& runtime, size_t /*slot*/) {
    Communicator& comm = runtime.comm();
    AllReduce(comm, Group(comm.everyone(), comm.rank()), Reduction::kMax, bytes.view(),
              bytes.view(), scratch);
  });
  return bytes.ToVector<bool>();
}

std::shared_ptr<LocalRanks::Timelines> LocalRanks::StartTimelines() {
  Agree("starts a profile");
  auto timelines = std::make_shared<Timelines>(count());
  Each([&](const Runtime& runtime, size_t slot) {
    (*timelines)[slot] = std::make_unique<Timeline>(runtime.comm());
  });
  Alone([&] {
    std::erase_if(timelines_, [](const auto& old) { return old.expired(); });
    timelines_.push_back(timelines);
  });
  return timelines;
}

std::vector<Timeline*> LocalRanks::TimelinesOf(size_t slot) const {
  std::vector<Timeline*> alive;
  for (const std::weak_ptr<Timelines>& each : timelines_) {
    if (const std::shared_ptr<Timelines> timelines = each.lock())
      alive.push_back((*timelines)[slot].get());
  }
  return alive;
}

void LocalRanks::CountReceived(const std::function<int64_t(int rank)>& bytes) {
  if (Working::active) return;  // The caller is about to be refused.
  Alone([&] {
    for (size_t slot = 0; slot < count(); ++slot) {
      for (Timeline* timeline : TimelinesOf(slot))
        timeline->AddReceived(bytes(first() + static_cast<int>(slot)));
    }
  });
}

std::optional<std::string> LocalRanks::Leave() {
  if (!spans_processes()) return std::nullopt;
  comm_->set_timeout(Communicator::Seconds::zero());  // Another may have hours of work of its own.
  while (!broken_) {
    try {
      Agree("has come to the end of its program");
      break;
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the others report it.
    }
  }
  return broken_;
}

}  // namespace partita
