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

void AssumeLimit(PlanOptions& options, const Cluster& cluster) {
  MemoryLimit& limit = options.memory_limit;
  limit.bytes = cluster.memory_bytes;
  if (!cluster.assumed) {
    limit.origin = "the hosts' memory";
  } else if (options.machine.memory_bytes > 0) {
    limit.bytes = options.machine.memory_bytes;
    limit.origin = "the memory in " + options.machine_file;
  } else {
    limit.origin = "the memory of hosts like this one";
    // A plan that the user chose may well be meant for larger hosts.
    limit.only_warn = options.mode != Mode::kAutoParallel;
  }
}

// The file's hosts if they fit the job, and else the cluster's. If only their numbers of ranks
// differ, the file still tells their speeds.
std::vector<HostShare> FittingHosts(PlanOptions& options, const Cluster& cluster) {
  const std::vector<HostShare>& listed = options.machine.hosts;
  int ranks = 0;
  for (const HostShare& host : listed) ranks += host.ranks;
  if (ranks == options.ranks) return listed;
  std::vector<HostShare> hosts = cluster.hosts;
  for (size_t h = 0; h < hosts.size(); ++h)
    hosts[h] = {hosts[h].ranks, hosts.size() == listed.size() ? listed[h].speed : 1};
  if (!listed.empty() && hosts.size() != listed.size() && options.ranks > 1) {
    options.warnings.push_back(
        fmt::format("the hosts in {} have {} ranks and not {}, so all ranks are taken to be alike",
                    options.machine_file, ranks, options.ranks));
  }
  return hosts.size() > 1 ? hosts : std::vector<HostShare>();
}

// Gives each host the limit of its ranks. The limit itself becomes the least of those.
void ListHosts(PlanOptions& options, const Cluster& cluster, bool limited) {
  Machine& machine = options.machine;
  MemoryLimit& limit = options.memory_limit;
  machine.hosts = FittingHosts(options, cluster);
  if (machine.hosts.empty()) return;
  const bool measured = !cluster.assumed && machine.hosts.size() == cluster.hosts.size();
  bool from_file = false;
  for (size_t h = 0; h < machine.hosts.size(); ++h) {
    int64_t& bytes = machine.hosts[h].memory_bytes;
    const int64_t otherwise = measured && !limited ? cluster.hosts[h].memory_bytes : limit.bytes;
    const bool counts = bytes > 0 && (bytes < otherwise || (cluster.assumed && !limited));
    from_file = from_file || counts;
    if (!counts) bytes = otherwise;
    machine.scattered = machine.scattered || machine.hosts[h].ranks != machine.hosts[0].ranks;
  }
  machine.ranks_per_host = machine.hosts[0].ranks;
  limit.bytes = std::ranges::min(machine.hosts, {}, &HostShare::memory_bytes).memory_bytes;
  if (from_file)
    limit = {limit.bytes, "the memory in " + options.machine_file, false, limit.setting};
}

}  // namespace

Cluster ClusterOf(const std::vector<std::string>& hosts, const std::vector<int64_t>& memory) {
  std::map<std::string, int> ranks;
  for (const std::string& host : hosts) ++ranks[host];
  const auto other =
      std::ranges::find_if(hosts, [&](const auto& host) { return host != hosts[0]; });
  Cluster cluster = {static_cast<int>(other - hosts.begin()), INT64_MAX};
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    const int64_t bytes = TensorMemory(memory[rank], ranks[hosts[rank]]);
    cluster.memory_bytes = std::min(cluster.memory_bytes, bytes);
    if (rank == 0 || hosts[rank] != hosts[rank - 1]) cluster.hosts.push_back({0, 1, bytes});
    ++cluster.hosts.back().ranks;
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
    int left = ranks;
    for (const Host& host : hosts) {
      if (left > 0 && host.slots > 0) cluster.hosts.push_back({std::min(host.slots, left)});
      left -= host.slots;
    }
    if (left > 0) cluster.hosts.clear();  // mpirun then spreads the ranks evenly.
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

  const bool limited = options.memory_limit.bytes != MemoryLimit::kNone;
  if (!limited) AssumeLimit(options, cluster);
  ListHosts(options, cluster, limited);
  return options;
}

}  // namespace partita
