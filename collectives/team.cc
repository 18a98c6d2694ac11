#include "collectives/team.h"

namespace partita {

TeamCommunicator::TeamCommunicator(Communicator& job, const Team& team)
    : Communicator(job.rank() - team.first, team.size), job_(job), first_(team.first) {
  if (job.hosts().empty()) return;
  const auto first = job.hosts().begin() + team.first;
  if (std::count(first, first + team.size, *first) < team.size)
    set_hosts({first, first + team.size});
}

std::vector<Message> TeamCommunicator::InJob(std::span<const Message> messages) const {
  std::vector<Message> renumbered(messages.begin(), messages.end());
  for (Message& message : renumbered) message.peer += first_;
  return renumbered;
}

}  // namespace partita
