#include "launch/host/cluster.h"

#include <algorithm>
#include <map>

#include "launch/host/host.h"
#include "launch/host/hostfile.h"
#include "tensor/shape.h"

namespace partita {
namespace {

// A tenth is left for the system, the libraries and the code.
int64_t TensorMemory(int64_t host_bytes, int ranks) { return host_bytes / 10 * 9 / ranks; }

}  // namespace

Cluster ClusterOf(const std::vector<std::string>& hosts, const std::vector<int64_t>& memory) {
  std::map<std::string, int> ranks;
  for (const std::string& host : hosts) ++ranks[host];
  const auto other =
      std::ranges::find_if(hosts, [&](const auto& host) { return host != hosts[0]; });
  Cluster cluster = {static_cast<int>(other - hosts.begin()), INT64_MAX};
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    cluster.memory_bytes =
        std::min(cluster.memory_bytes, TensorMemory(memory[rank], ranks[hosts[rank]]));
    if (hosts[rank] != hosts[rank - (rank % cluster.ranks_per_host)] ||
        ranks[hosts[rank]] > cluster.ranks_per_host)
      cluster.scattered = true;
  }
  return cluster;
}

Cluster AssumedCluster(int ranks, const std::string& hostfile) {
  // Up to so many ranks are commonly tried out on one machine, however few cores it has.
  constexpr int kTrialRanks = 16;
  Cluster cluster = {.ranks_per_host = ranks, .assumed = true};
  int sharing = ranks <= kTrialRanks ? ranks : std::min(ranks, PhysicalCores());
  if (!hostfile.empty()) {
    const std::vector<Host> hosts = ReadHostfile(hostfile);
    const int even = static_cast<int>(DivideUp(ranks, std::ssize(hosts)));
    sharing = cluster.ranks_per_host = std::min(ranks, std::max(hosts[0].slots, even));
  }
  cluster.memory_bytes = TensorMemory(MemoryOfHost().capacity, sharing);
  return cluster;
}

PlanOptions ForCluster(PlanOptions options, int ranks, const Cluster& cluster) {
  options.ranks = ranks;
  Machine& machine = options.machine;
  if (!options.machine_file.empty()) machine = ReadMachineFile(options.machine_file);
  if (!cluster.assumed || cluster.ranks_per_host < ranks)
    machine.ranks_per_host = cluster.ranks_per_host;
  machine.scattered = cluster.scattered;

  MemoryLimit& limit = options.memory_limit;
  if (limit.bytes != MemoryLimit::kNone) return options;
  limit.bytes = cluster.memory_bytes;
  if (!cluster.assumed) {
    limit.origin = "the hosts' memory";
  } else if (machine.memory_bytes > 0) {
    limit.bytes = machine.memory_bytes;
    limit.origin = "the memory in " + options.machine_file;
  } else {
    limit.origin = "the memory of hosts like this one";
    // A plan that the user chose may well be meant for larger hosts.
    limit.only_warn = options.mode != Mode::kAutoParallel;
  }
  return options;
}

}  // namespace partita
