// What the ranks of an MPI communicator learn about their hosts, and the memory they share there.
#pragma once

#include <mpi.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collectives/mpi/rings.h"
#include "collectives/mpi/world.h"

namespace partita {

struct MpiHost {
  // Collective.
  MpiHost(MPI_Comm comm, const MpiOptions& options);

  std::vector<int> hosts;            // For each rank, the lowest rank of its host.
  std::vector<int> members;          // The ranks of this host, in order.
  bool crowded = false;              // The members outnumber the CPUs that they may use.
  std::map<int, std::string> names;  // Of the hosts.
  std::optional<Rings> rings;        // All members have them, or none has.
};

}  // namespace partita
