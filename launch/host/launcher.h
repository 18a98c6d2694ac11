// What the environment says about who has started this process.
#pragma once

#include <optional>

namespace partita {

// This process's place in a job that mpirun or srun started.
struct LauncherRank {
  int rank = 0;
  int ranks = 0;
};

// Nothing for a process that a rank has started, although that inherits the launcher's variables.
std::optional<LauncherRank> StartedByLauncher();

// Throws InputError if this is one of several tasks of a launcher that Open MPI cannot join, such
// as MPICH's. Each would be a job of one rank.
void RefuseForeignLauncher();

// The variable in which a rank that has started MPI leaves its process id.
inline constexpr const char* kRankProcessVariable = "PARTITA_RANK_PID";
void MarkAsRank();
bool IsChildOfRank();

// Such a child must do this before it starts MPI or mpirun for a job of its own.
void ForgetParentsJob();

}  // namespace partita
