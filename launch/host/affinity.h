// Which cores of its host a rank runs on.
#pragma once

#include <filesystem>
#include <vector>

namespace partita {

// The `allowed` CPUs are put in the order of their NUMA nodes and cores, and shared evenly among
// the host's ranks. So neighbouring ranks are near each other, a few ranks use every node's memory,
// and a rank stays on one node if that has cores for its threads. Empty if cores are too few.
std::vector<int> CpusOfRank(const std::vector<int>& allowed, int rank, int ranks, int threads,
                            const std::filesystem::path& root = "/");

// Marks the CPUs as this process's until it ends, unless a rank has marked one of them already.
bool ClaimCpus(const std::vector<int>& cpus);

// Sets this process's CPU affinity to those CPUs, if Partita's launcher has asked for it. Memory
// that the rank touches from then on lies on its own NUMA node. If another job has claimed them,
// the rank stays unbound, so that the kernel can give it an idle core.
void BindToCores(int threads);

}  // namespace partita
