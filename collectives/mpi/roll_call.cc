#include "collectives/mpi/roll_call.h"

#include <algorithm>
#include <map>
#include <set>
#include <thread>
#include "collectives/mpi/requests.h"

namespace partita {
namespace {

constexpr std::chrono::seconds kTimeToAnswer{1};
constexpr std::chrono::seconds kTimeToReport{3};

}  // namespace

void RollCall::Send(int peer, int tag, std::vector<int> ranks) {
  const std::vector<int>& kept = sent_.emplace_back(std::move(ranks));
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Isend(kept.data(), static_cast<int>(kept.size()), MPI_INT, peer, tag, comm_, &request);
  MPI_Request_free(&request);
}

std::optional<std::pair<int, std::vector<int>>> RollCall::Receive(int tag) {
  int arrived = 0;
  MPI_Status status;
  MPI_Iprobe(MPI_ANY_SOURCE, tag, comm_, &arrived, &status);
  if (arrived == 0) return std::nullopt;
  int count = 0;
  MPI_Get_count(&status, MPI_INT, &count);
  std::vector<int> ranks(count);
  MPI_Recv(ranks.data(), count, MPI_INT, status.MPI_SOURCE, tag, comm_, MPI_STATUS_IGNORE);
  return std::pair(status.MPI_SOURCE, std::move(ranks));
}

void RollCall::AskForPatience(std::chrono::duration<double> timeout) {
  if (Clock::now() - patient_since_ < timeout / 4) return;
  patient_since_ = Clock::now();
  if (timeout.count() > 0) SendToAll(kPatienceTag);
}

void RollCall::SendToAll(int tag) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm_, &rank);
  MPI_Comm_size(comm_, &size);
  for (int peer = 0; peer < size; ++peer) {
    if (peer != rank) Send(peer, tag, {});
  }
}

void RollCall::Answer() {
  while (Receive(kPatienceTag)) patient_since_ = Clock::now();
  while (const auto question = Receive(kQuestionTag)) {
    asked_at_ = Clock::now();
    lowest_caller_ = std::min(lowest_caller_, question->first);
    Send(question->first, kAnswerTag, awaited_());
  }
}

bool RollCall::Yields() const { return asked_at_ && Clock::now() < *asked_at_ + kTimeToReport; }

std::optional<std::vector<int>> RollCall::Call() {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm_, &rank);
  MPI_Comm_size(comm_, &size);
  lowest_caller_ = rank;
  SendToAll(kQuestionTag);
  std::map<int, std::vector<int>> waits = {{rank, awaited_()}};
  for (const auto end = Clock::now() + kTimeToAnswer;
       std::ssize(waits) < size && Clock::now() < end;) {
    Answer();
    while (auto answer = Receive(kAnswerTag)) waits.insert(std::move(*answer));
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (lowest_caller_ < rank) return std::nullopt;
  std::set<int> reached = {rank};
  for (std::vector<int> open = {rank}; !open.empty();) {
    const auto wait = waits.find(open.back());
    open.pop_back();
    if (wait == waits.end()) continue;
    for (const int peer : wait->second) {
      if (reached.insert(peer).second) open.push_back(peer);
    }
  }
  std::erase_if(reached, [&](int peer) { return waits.contains(peer); });
  return std::vector(reached.begin(), reached.end());
}

}  // namespace partita
