#include "launch/host.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "graph/error.h"
#include "graph/sharding/device_matrix.h"
#include "graph/tensor/file.h"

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

// The page cache counts as used, but is given up on demand.
std::optional<int64_t> CgroupRoom(const fs::path& folder, bool v2) {
  const std::optional<int64_t> limit =
      ReadNumber(folder / (v2 ? "memory.max" : "memory.limit_in_bytes"));
  if (!limit) return std::nullopt;
  const auto used = ReadNumber(folder / "memory.stat", v2 ? "anon" : "total_rss");
  return std::max<int64_t>(*limit - used.value_or(0), 0);
}

int ParseSlots(const std::string& word, const std::string& path) {
  int slots = 0;
  const char* end = word.data() + word.size();
  if (std::from_chars(word.data(), end, slots).ptr != end || slots < 1 || slots > kMaxRanks) {
    throw InputError("{}: slots must be from 1 to {}, not \"{}\"", path, kMaxRanks, word);
  }
  return slots;
}

}  // namespace

int PhysicalCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return 1;
  std::set<int64_t> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    cores.insert(
        ReadNumber(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu))
            .value_or(cpu));
  }
  return static_cast<int>(cores.size());
}

int64_t AvailableMemory(const fs::path& root) {
  const std::optional<int64_t> kibibytes = ReadNumber(root / "proc/meminfo", "MemAvailable:");
  int64_t available = kibibytes ? *kibibytes * 1024 : INT64_MAX;
  std::ifstream cgroups(root / "proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    const bool v2 = line.starts_with("0::");
    if (!v2 && line.find(":memory:") == std::string::npos) continue;
    fs::path folder = root / (v2 ? "sys/fs/cgroup" : "sys/fs/cgroup/memory");
    for (const fs::path& part : fs::path(line.substr(line.find(':', line.find(':') + 1) + 1))) {
      if (part != "/") folder /= part;
      available = std::min(available, CgroupRoom(folder, v2).value_or(available));
    }
  }
  return available;
}

int64_t PeakResidentBytes() { return ReadNumber("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

std::optional<std::string> EnvironmentVariable(const char* name) {
  const char* value =
      std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it meanwhile.
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::vector<Host> ReadHostfile(const std::string& path) {
  std::vector<Host> hosts;
  std::istringstream lines(ReadText(path));
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace(line, '=', ' ');
    std::istringstream words(line.substr(0, line.find('#')));
    Host host;
    if (!(words >> host.name)) continue;
    for (std::string key, value; words >> key >> value;) {
      if (key == "slots" || key == "count" || key == "cpu") host.slots = ParseSlots(value, path);
    }
    // A host that is listed several times, as batch systems do, has a slot for each time.
    const auto listed = std::ranges::find(hosts, host.name, &Host::name);
    if (listed == hosts.end()) {
      hosts.push_back(host);
    } else {
      listed->slots = std::max(listed->slots, 1) + std::max(host.slots, 1);
    }
  }
  if (hosts.empty()) throw InputError("{} names no host", path);
  for (Host& host : hosts) {
    if (host.slots == 0) host.slots = PhysicalCores();
  }
  return hosts;
}

}  // namespace partita
