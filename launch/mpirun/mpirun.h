// Starts ranks with Open MPI's mpirun, and tells a process that was started so.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/communicator.h"
#include "launch/settings.h"

namespace partita {

inline constexpr std::string_view kErrorPrefix = "partita: error: ";
// How the last words of a process of a user's program begin. Other errors it may survive.
inline constexpr std::string_view kJobEnds = "partita: error: the job ends, since ";

struct LaunchRequest {
  int ranks = 0;  // 0 for as many as there are slots or cores.
  std::string hostfile;
  std::vector<std::string> mpi_args;
  RuntimeSettings settings;
};

// This process's place in a job that mpirun or srun started.
struct LauncherRank {
  int rank = 0;
  int ranks = 0;
};

std::optional<LauncherRank> StartedByLauncher();

// Throws InputError if the launcher has started tasks that are not ranks of `comm`.
void CheckSeenByMpi(const LauncherRank& launcher, const Communicator& comm);

int RanksOf(const LaunchRequest& request);

// How mpirun ends the ranks of a failed job. It sleeps through the grace, a second before SIGTERM
// and one after, even if they have ended. Only a user's program can have a use for that.
enum class Ending : uint8_t { kAtOnce, kWithGrace };

// A function that makes its process mpirun, and returns only the reason why it cannot. The job
// works as root and with more ranks than cores, and every rank gets the settings as PARTITA_*
// variables.
std::function<std::string()> MpirunStarter(const LaunchRequest& request,
                                           const std::vector<std::string>& program, Ending ending);

}  // namespace partita
