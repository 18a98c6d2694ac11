#include "launch/host.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "tensor/device_matrix.h"
#include "tensor/error.h"
#include "tensor/file.h"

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

void ApplyCgroup(const fs::path& folder, bool v2, HostMemory& memory) {
  const std::optional<int64_t> limit =
      ReadNumber(folder / (v2 ? "memory.max" : "memory.limit_in_bytes"));
  if (!limit) return;
  // Not the cgroup's usage, which counts the page cache although that is given up on demand.
  const int64_t used = ReadNumber(folder / "memory.stat", v2 ? "anon" : "total_rss").value_or(0);
  memory.capacity = std::min(memory.capacity, *limit);
  memory.available = std::clamp<int64_t>(*limit - used, 0, memory.available);
}

int ParseSlots(const std::string& word, const std::string& path) {
  int slots = 0;
  const char* end = word.data() + word.size();
  if (std::from_chars(word.data(), end, slots).ptr != end || slots < 1 || slots > kMaxRanks) {
    throw InputError("{}: slots must be from 1 to {}, not \"{}\"", path, kMaxRanks, word);
  }
  return slots;
}

// What follows a host's name, with spaces for its equals signs; 0 if it gives no number of slots.
int SlotsOf(std::istream& words, const std::string& path) {
  int slots = 0;
  int most = 0;
  for (std::string key; words >> key;) {
    std::string value;
    words >> value;
    if (key == "slots" || key == "count" || key == "cpu") {
      slots = ParseSlots(value, path);
    } else if (key.find("max") != std::string::npos) {
      most = ParseSlots(value, path);
    } else if (key != "username" && key != "port") {
      throw InputError("{}: \"{}\" is unknown; write a host as NAME slots=N", path, key);
    }
  }
  return slots > 0 ? slots : most;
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

HostMemory MemoryOfHost(const fs::path& root) {
  const auto bytes = [&](const char* key) {
    return ReadNumber(root / "proc/meminfo", key).value_or(INT64_MAX / 1024) * 1024;
  };
  HostMemory memory = {bytes("MemTotal:"), bytes("MemAvailable:")};
  std::ifstream cgroups(root / "proc/self/cgroup");
  for (std::string line; std::getline(cgroups, line);) {
    const bool v2 = line.starts_with("0::");
    if (!v2 && line.find(":memory:") == std::string::npos) continue;
    fs::path folder = root / (v2 ? "sys/fs/cgroup" : "sys/fs/cgroup/memory");
    for (const fs::path& part : fs::path(line.substr(line.find(':', line.find(':') + 1) + 1))) {
      if (part != "/") folder /= part;
      ApplyCgroup(folder, v2, memory);
    }
  }
  return memory;
}

int64_t PeakResidentBytes() { return ReadNumber("/proc/self/status", "VmHWM:").value_or(0) * 1024; }

std::optional<std::string> EnvironmentVariable(const char* name) {
  const char* value =
      std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets it meanwhile.
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::vector<Host> ReadHostfile(const std::string& path) {
  std::vector<Host> hosts;
  const std::string text = ReadText(path);
  if (text.find('\r') != std::string::npos || std::ssize(text) != InputFile(path).size()) {
    throw InputError("{} has Windows line ends or a byte order mark, which mpirun cannot read",
                     path);
  }
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::ranges::replace(line, '=', ' ');
    std::istringstream words(line.substr(0, line.find('#')));
    Host host;
    if (!(words >> host.name)) continue;
    host.slots = SlotsOf(words, path);
    // A host that is listed several times, as batch systems do, has a slot for each time.
    const auto listed = std::ranges::find(hosts, host.name, &Host::name);
    if (listed == hosts.end()) {
      hosts.push_back(host);
    } else if (host.slots > 0) {
      throw InputError("{} gives the slots of {} twice", path, host.name);
    } else {
      listed->slots = std::max(listed->slots, 1) + 1;
    }
  }
  if (hosts.empty()) throw InputError("{} names no host", path);
  for (Host& host : hosts) {
    if (host.slots == 0) host.slots = PhysicalCores();
  }
  return hosts;
}

}  // namespace partita
