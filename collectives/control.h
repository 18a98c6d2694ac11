// Small messages among all ranks, which keep a job in step: plans, errors, reports.
#pragma once

#include <array>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "collectives/communicator.h"

namespace partita {

void Barrier(Communicator& comm);

// Whether all ranks give the same `value`. No rank returns before all have called it.
bool AllEqual(Communicator& comm, uint64_t value);

// The least and the greatest `value` among the `members`, of which this rank is number `self`.
std::array<uint64_t, 2> Extremes(Communicator& comm, std::span<const int> members, size_t self,
                                 uint64_t value);

// Returns rank 0's `bytes` on every rank.
std::string Broadcast(Communicator& comm, std::string bytes);

// Returns every rank's `bytes` on rank 0, and nothing on the others.
std::vector<std::string> GatherToRoot(Communicator& comm, std::string bytes);

std::string HostName();

// Runs `action` on every rank. If it throws anywhere, every rank throws the error of the lowest
// such rank, so that none is left waiting. An InputError stays one. An error that not all ranks
// had names the rank and its host. `action` must keep up its communication even when it fails.
void Together(Communicator& comm, const std::function<void()>& action);

// The same for work that rank 0 does alone, without communicating. It may take longer than the
// time-out: rank 0 keeps telling the others that it is alive.
void OnRoot(Communicator& comm, const std::function<void()>& action);

}  // namespace partita
