// Records all that a user's program runs on some ranks, from one moment to another.
#pragma once

#include <memory>
#include <string>

#include "launch/runtime/global_tensor.h"

namespace partita {

struct ProfileReport {
  std::string summary;  // As Timeline's.
  int64_t bytes_received = 0;
};

class Profile {
 public:
  // Collective.
  explicit Profile(SharedRanks ranks)
      : ranks_(std::move(ranks)), timelines_(ranks_->StartTimelines()) {}
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile() { Abandon(); }

  // Collective. Every process gets the same report. Rank 0 writes a trace, if there is a path.
  ProfileReport Finish(const std::string& trace_path);
  // Stops recording, without the other processes.
  void Abandon();

 private:
  SharedRanks ranks_;
  std::shared_ptr<LocalRanks::Timelines> timelines_;
};

}  // namespace partita
