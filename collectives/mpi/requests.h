// Messages that MPI is carrying.
#pragma once

#include <mpi.h>

#include <vector>

#include "collectives/communicator.h"

namespace partita {

// The tags of the messages on one MPI communicator.
enum Tag : uint8_t {
  kExchangeTag,
  kQuestionTag,  // These three are the roll call's.
  kAnswerTag,
  kPatienceTag,
  kRequestTag,  // These two are for what rank 0 serves.
  kReplyTag,
  kFirstChannelTag,
};

class Requests {
 public:
  // The chunks depend on the shape alone, so both sides cut alike, and MPI keeps their order.
  void Post(MPI_Comm comm, const Message& message, bool sending, int tag, int64_t chunk_bytes);
  // Lets MPI work, and returns whether all messages have gone and come.
  bool Test();
  std::vector<int> LatePeers();

 private:
  std::vector<MPI_Request> requests_;
  std::vector<int> peers_;
};

}  // namespace partita
