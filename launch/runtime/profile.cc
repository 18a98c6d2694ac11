#include "launch/runtime/profile.h"

#include "collectives/control.h"
#include "formats/output_file.h"
#include "tensor/error.h"

namespace partita {

ProfileReport Profile::Finish(const std::string& trace_path) {
  if (!timelines_) throw InputError("the profile has ended already");
  ranks_->Agree("ends a profile");
  ProfileReport report;
  ranks_->Each([&](const Runtime& runtime, size_t slot) {
    Timeline& timeline = *(*timelines_)[slot];
    Communicator& comm = runtime.comm();
    timeline.Gather();
    OnRoot(comm, [&] {
      if (!trace_path.empty()) WriteFile(trace_path, timeline.TraceJson());
    });
    const ProfileReport shared = {
        Broadcast(comm, timeline.Summary(1)),
        std::stoll(Broadcast(comm, std::to_string(timeline.BytesReceived())))};
    if (slot == 0) report = shared;
  });
  Abandon();
  return report;
}

// In its turn, since another thread's run may be adding to the timelines.
void Profile::Abandon() {
  if (timelines_) ranks_->Alone([&] { timelines_ = nullptr; });
}

}  // namespace partita
