// How a job's ranks are spread over hosts, and how much memory that leaves each.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planner/options.h"

namespace partita {

struct Cluster {
  int ranks_per_host = 1;        // How many consecutive ranks share a host.
  int64_t memory_bytes = 0;      // For a rank's tensors, on the host that has least for each rank.
  bool assumed = false;          // The hosts were taken to be like this one.
  bool scattered = false;        // Some host has other ranks than one block of `ranks_per_host`.
  std::vector<HostShare> hosts;  // Each run of ranks that share a host.
};

// From each rank's host and that host's memory.
Cluster ClusterOf(const std::vector<std::string>& hosts, const std::vector<int64_t>& memory);

// For planning without a job. The hosts are taken to have this one's memory, and are filled as
// `hostfile` says. Without a hostfile, all ranks count as being on one host, but more than 16 are
// not taken to share its memory.
Cluster AssumedCluster(int ranks, const std::string& hostfile);

// Completes the user's options for so many ranks on these hosts: it reads the machine file, and
// sets the memory limit if the user has not. The file's `ranks_per_host` and `memory_bytes` count
// only where the cluster is assumed, and its list of hosts wherever it fits the ranks.
PlanOptions ForCluster(PlanOptions options, int ranks, const Cluster& cluster);

}  // namespace partita
