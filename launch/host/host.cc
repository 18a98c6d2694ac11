#include "launch/host/host.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

namespace partita {
namespace {

namespace fs = std::filesystem;

// The number after the word `key` in a file, or with no key its first word, if that is a number.
std::optional<int64_t> ReadNumber(const fs::path& path, const std::string& key = "") {
  std::ifstream file(path);
  std::string word;
  while (word != key && file >> word) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

// Calls `visit(folder, v2)` for each cgroup that encloses this process and has this controller.
template <typename Visit>
void ForEachCgroup(const fs::path& root, const std::string& controller, Visit visit) {
  std::ifstream cgroups(root / "proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    const size_t first = line.find(':') + 1;
    const size_t second = line.find(':', first);
    const std::string controllers = ',' + line.substr(first, second - first) + ',';
    const bool v2 = line.starts_with("0::");
    if (!v2 && controllers.find(',' + controller + ',') == std::string::npos) continue;
    fs::path folder = root / "sys/fs/cgroup" / (v2 ? "" : controller);
    for (const fs::path& part : fs::path(line.substr(second + 1))) {
      if (part != "/") folder /= part;
      visit(folder, v2);
    }
  }
}

void ApplyCgroup(const fs::path& folder, bool v2, HostMemory& memory) {
  const std::optional<int64_t> limit =
      ReadNumber(folder / (v2 ? "memory.max" : "memory.limit_in_bytes"));
  if (!limit) return;
  // Not the cgroup's usage, which counts the page cache although that is given up on demand.
  const int64_t used = ReadNumber(folder / "memory.stat", v2 ? "anon" : "total_rss").value_or(0);
  memory.capacity = std::min(memory.capacity, *limit);
  memory.available = std::clamp<int64_t>(*limit - used, 0, memory.available);
}

}  // namespace

std::vector<int> AllowedCpus() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return {};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

int PhysicalCores() {
  std::set<int64_t> cores;
  for (const int cpu : AllowedCpus()) {
    cores.insert(
        ReadNumber(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu))
            .value_or(cpu));
  }
  return std::max(static_cast<int>(cores.size()), 1);
}

int UsableCores(const fs::path& root) {
  int64_t cores = PhysicalCores();
  ForEachCgroup(root, "cpu", [&](const fs::path& folder, bool v2) {
    int64_t quota = 0;  // Without one, version 2 says "max" and version 1 says -1.
    int64_t period = 0;
    std::ifstream(folder / (v2 ? "cpu.max" : "cpu.cfs_quota_us")) >> quota >> period;
    if (!v2) period = ReadNumber(folder / "cpu.cfs_period_us").value_or(0);
    if (quota > 0 && period > 0) cores = std::clamp<int64_t>(quota / period, 1, cores);
  });
  return static_cast<int>(cores);
}

HostMemory MemoryOfHost(const fs::path& root) {
  const auto bytes = [&](const char* key) {
    return ReadNumber(root / "proc/meminfo", key).value_or(INT64_MAX / 1024) * 1024;
  };
  HostMemory memory = {bytes("MemTotal:"), bytes("MemAvailable:")};
  ForEachCgroup(root, "memory",
                [&](const fs::path& folder, bool v2) { ApplyCgroup(folder, v2, memory); });
  return memory;
}

int64_t PeakResidentBytes() { return ReadNumber("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

std::optional<std::string> EnvironmentVariable(const char* name) {
  const char* value =
      std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it meanwhile.
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

}  // namespace partita
