#include "launch/host/affinity.h"

#include <fmt/core.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <fstream>
#include <map>
#include <string>
#include <system_error>
#include <utility>

#include "launch/host/host.h"

namespace partita {
namespace {

// Returns the CPU's NUMA node, and the first hardware thread of its core.
std::pair<int, int> PlaceOfCpu(int cpu, const std::filesystem::path& root) {
  const std::filesystem::path folder = root / fmt::format("sys/devices/system/cpu/cpu{}", cpu);
  std::pair place(0, cpu);
  std::ifstream(folder / "topology/thread_siblings_list") >> place.second;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string name = entry.path().filename();
    if (name.starts_with("node")) place.first = std::stoi(name.substr(4));
  }
  return place;
}

// A socket in Linux's abstract namespace has a name that only one process can hold, and that is
// free again when the process ends, however it ends. It never listens or sends.
int HoldName(const std::string& name) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t length = name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  const int held = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
  if (bind(held, reinterpret_cast<const sockaddr*>(&address), size) == 0) return held;
  close(held);
  return -1;
}

}  // namespace

bool ClaimCpus(const std::vector<int>& cpus) {
  std::vector<int> held;
  for (const int cpu : cpus) {
    held.push_back(HoldName(fmt::format("partita-cpu-{}", cpu)));
    if (held.back() >= 0) continue;
    held.pop_back();
    std::ranges::for_each(held, close);
    return false;
  }
  return true;
}

std::vector<int> CpusOfRank(const std::vector<int>& allowed, int rank, int ranks, int threads,
                            const std::filesystem::path& root) {
  std::map<std::pair<int, int>, std::vector<int>> cores;
  for (const int cpu : allowed) cores[PlaceOfCpu(cpu, root)].push_back(cpu);
  const int64_t count = std::ssize(cores);
  if (int64_t{ranks} * threads > count) return {};
  const auto first = std::next(cores.begin(), rank * count / ranks);
  const auto end = std::next(cores.begin(), (rank + 1) * count / ranks);
  std::map<int, int> on_node;
  for (auto core = first; core != end; ++core) ++on_node[core->first.first];
  const auto [home, most] =
      *std::ranges::max_element(on_node, {}, &std::pair<const int, int>::second);
  std::vector<int> cpus;
  for (auto core = first; core != end; ++core) {
    if (core->first.first == home || most < threads || ranks == 1)
      cpus.insert(cpus.end(), core->second.begin(), core->second.end());
  }
  return cpus;
}

void BindToCores(int threads) {
  const auto rank = EnvironmentVariable("OMPI_COMM_WORLD_LOCAL_RANK");
  const auto ranks = EnvironmentVariable("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (!EnvironmentVariable("PARTITA_BIND") || !rank || !ranks) return;
  const std::vector<int> cpus =
      CpusOfRank(AllowedCpus(), std::stoi(*rank), std::stoi(*ranks), threads);
  if (cpus.empty()) return;
  // A job that needs every core leaves none idle, wherever another job runs.
  if (!ClaimCpus(cpus) && std::stoi(*ranks) * threads < PhysicalCores()) return;
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int cpu : cpus) CPU_SET(cpu, &chosen);
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task"))
    sched_setaffinity(std::stoi(thread.path().filename()), sizeof(chosen), &chosen);
}

}  // namespace partita
