// Where rank 0 answers requests, such as those for parts of files, while it waits for other things.
#pragma once

#include <mpi.h>

#include <chrono>
#include <list>
#include <map>
#include <string>

#include "collectives/mpi/requests.h"

namespace partita {

class Desk {
 public:
  explicit Desk(MPI_Comm comm) : comm_(comm) {}

  // These three are for rank 0. Attend returns whether there was a request.
  void Open(Communicator::Service service) { service_ = std::move(service); }
  bool Attend();
  // Whether a reply is on its way, or another request is likely soon.
  bool is_busy() const;

  // These two are for the others. A reply comes as its size in an int64, and then its bytes.
  void Ask(std::string request);
  Requests Expect(void* into, int64_t bytes) const;

 private:
  struct Letter {
    std::string bytes;
    int64_t size = 0;
    Requests requests;
  };

  void Post(Requests& requests, int peer, void* data, int64_t bytes, bool sending, Tag tag) const;

  MPI_Comm comm_;
  Communicator::Service service_;
  std::map<int, Letter> incoming_;  // By sender.
  std::list<Letter> outgoing_;
  std::chrono::steady_clock::time_point asked_at_;
};

}  // namespace partita
