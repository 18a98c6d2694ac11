// What the planner knows about the machine, and the file in which `partita calibrate` keeps it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tensor/layout.h"

namespace partita {

struct Link {
  double latency_seconds = 0;  // Of a transfer, whatever its size.
  double message_seconds = 0;  // For each peer in it.
  double bytes_per_second = 0;
};

struct HostShare {
  int ranks = 1;             // They follow those of the host before.
  double speed = 1;          // Multiplies the machine's rates of computing.
  int64_t memory_bytes = 0;  // What each of its ranks' tensors may take; 0 if it is not known.
};

// Rates are those of one rank while all ranks are busy. The defaults are those of a server core
// with AVX2 and of a 10 Gbit/s network that a few ranks share.
struct Machine {
  double kernel_seconds = 0.2e-6;
  double matrix_flops_per_second = 60e9;
  double vector_ops_per_second = 30e9;
  double packing_bytes_per_second = 50e9;
  double cache_bytes_per_second = 50e9;
  double memory_bytes_per_second = 10e9;
  double cache_bytes = 2 << 20;  // An intermediate up to this size is still cached when it is read.
  Link within_host = {5e-6, 0.5e-6, 3e9};
  Link between_hosts = {50e-6, 5e-6, 0.3e9};
  double merged_bytes = 256 << 10;  // What may wait so that small transfers cross hosts together.
  int ranks_per_host = 0;           // Consecutive ranks that share a host; 0 if all do.
  bool scattered = false;           // The hosts do not hold such blocks of ranks throughout.
  int64_t memory_bytes = 0;         // What a rank's tensors may take; 0 if it is not known.
  std::vector<HostShare> hosts;     // Empty if they are all alike, as the fields above say.
};

// The hosts of so many ranks, whether they are listed or not.
std::vector<HostShare> HostsOf(const Machine& machine, int ranks);
// With its rates of computing multiplied by `speed`.
Machine Faster(Machine machine, double speed);
// The machine as some of its `ranks` see it. They keep pace with the slowest, and `memory_bytes` is
// what the smallest has.
Machine MachineOf(const Machine& machine, int ranks, const Team& team);

inline constexpr int kMachineFileVersion = 2;

// What the file leaves out keeps its default. Throws InputError.
Machine ReadMachineFile(const std::string& path);
// In version 1, unless the hosts differ.
std::string MachineFileText(const Machine& machine);

}  // namespace partita
