// Facts about the machine that this process runs on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace partita {

std::vector<int> AllowedCpus();

// The cores that this process may use, not counting their hardware threads.
int PhysicalCores();

// How many of those it can keep busy under the CPU quota of every cgroup that encloses it.
// `root` is where /proc and /sys are.
int UsableCores(const std::filesystem::path& root = "/");

// Both are within the limit of every cgroup that encloses this process.
struct HostMemory {
  int64_t capacity = 0;
  int64_t available = 0;  // What can still be allocated, by the kernel's estimate.
};

HostMemory MemoryOfHost(const std::filesystem::path& root = "/");

int64_t PeakResidentBytes();

std::optional<std::string> EnvironmentVariable(const char* name);

}  // namespace partita
