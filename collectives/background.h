// Runs any collective in the background, so that a rank can compute meanwhile.
#pragma once

#include <functional>
#include <memory>

#include "collectives/communicator.h"

namespace partita {

// Calls `collective` with a communicator that only writes down its exchanges and the work between
// them. The flight then carries those out, round by round, so it gives the same bits as the
// collective would. It uses channel 0: a communicator has one such flight at a time.
std::unique_ptr<Flight> StartInBackground(Communicator& comm,
                                          const std::function<void(Communicator&)>& collective);

}  // namespace partita
