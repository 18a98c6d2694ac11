// Facts about the machine that this process runs on, and about the hosts of a job.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace partita {

// The cores that this process may use, not counting their hardware threads.
int PhysicalCores();

// What can still be allocated, by the kernel's estimate and within every enclosing cgroup's limit.
// `root` is where /proc and /sys are.
int64_t AvailableMemory(const std::filesystem::path& root = "/");

int64_t PeakResidentBytes();

std::optional<std::string> EnvironmentVariable(const char* name);

struct Host {
  std::string name;
  int slots = 0;
};

// Open MPI's format. A host with no `slots=` is taken to have as many cores as this one.
std::vector<Host> ReadHostfile(const std::string& path);

}  // namespace partita
