// Ranks as threads of one process.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "collectives/communicator.h"

namespace partita {

struct ThreadMail;

// The communicators last as long as the world, and the threads for one Run.
class ThreadWorld {
 public:
  explicit ThreadWorld(int ranks);
  ThreadWorld(const ThreadWorld&) = delete;
  ThreadWorld& operator=(const ThreadWorld&) = delete;
  ~ThreadWorld();

  // Runs `rank_main` once for each rank, rank 0 on the calling thread, and waits for all. If one
  // throws, the others get a TransportError when they next wait or poll, and the first exception is
  // rethrown here. The world can then run again.
  void Run(const std::function<void(Communicator&)>& rank_main);

 private:
  std::unique_ptr<ThreadMail> mail_;
  std::vector<std::unique_ptr<Communicator>> communicators_;
};

inline void RunOnThreads(int ranks, const std::function<void(Communicator&)>& rank_main) {
  ThreadWorld(ranks).Run(rank_main);
}

}  // namespace partita
