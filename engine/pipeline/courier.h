// Carries a pipeline's tensors along its links, for one rank. What goes to other stages travels in
// the background.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "collectives/communicator.h"
#include "engine/pipeline/holdings.h"
#include "engine/store/parcels.h"

namespace partita {

class Courier {
 public:
  Courier(const pb::Plan& plan, Holdings& holdings, Communicator& comm);

  // At the start of a run: gets ready for what comes first, and sends what is there already.
  void Begin();
  // Waits until the tensor is here. That of the next micro-batch may then arrive.
  void Fetch(int tensor, int micro_batch);
  // Before the tensor is written: waits until few enough of its forerunners are on their way.
  void MakeRoom(int tensor);
  // After it has been written.
  void Dispatch(int tensor, int micro_batch);
  // Waits until all has come and gone.
  void End();
  // Gives the inputs that no part overwrites itself their new values.
  void Commit();
  // After a failure of the transport.
  void Abandon();

  int64_t bytes_received() const { return bytes_received_; }

 private:
  struct Trip {
    int micro_batch = 0;
    std::unique_ptr<Flight> flight;
    Buffer cargo;
  };
  struct Way {
    std::deque<Trip> leaving;
    std::deque<Trip> arriving;
    int fetched = -1;  // The last micro-batch that has come.
  };

  const pb::Link& link(int index) const { return plan_.pipeline().links(index); }
  bool InBackground(int index) const;
  Parcels ParcelsFor(int index, int micro_batch) const;
  void Expect(int index, int micro_batch);
  void Send(int index, int micro_batch);
  void MoveNow(int index, int micro_batch);
  void Finish(int index, std::deque<Trip>& trips, size_t keep);
  template <typename Action>
  void OnLink(int index, int micro_batch, Action action);

  const pb::Plan& plan_;
  Holdings& holdings_;
  Communicator& comm_;
  std::vector<std::vector<int>> outgoing_;  // The links from each tensor.
  std::vector<int> incoming_;               // The link to each tensor, or -1.
  std::vector<Way> ways_;                   // For each link.
  int64_t bytes_received_ = 0;
};

}  // namespace partita
