// Starts ranks with the mpirun of Open MPI 4.1 or 5.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "collectives/communicator.h"
#include "launch/host/launcher.h"
#include "launch/settings.h"

namespace partita {

inline constexpr std::string_view kErrorPrefix = "partita: error: ";
// The start of the message with which a process of a user's program ends the job. The program may
// survive other errors.
inline constexpr std::string_view kJobEnds = "partita: error: the job ends, since ";

struct LaunchRequest {
  int ranks = 0;  // 0 for as many as there are slots or cores.
  std::string hostfile;
  std::vector<std::string> mpi_args;
  RuntimeSettings settings;
};

// The words as exec takes them.
std::vector<char*> ArgumentsOf(std::vector<std::string>& words);

// Throws InputError if the launcher has started tasks that are not ranks of `comm`.
void CheckSeenByMpi(const LauncherRank& launcher, const Communicator& comm);

int RanksOf(const LaunchRequest& request);

// How mpirun ends the ranks of a failed job. With grace, it sleeps for a second before SIGTERM and
// for another after it, even if the ranks have already ended. Only a user's program has a use for
// that time.
enum class Ending : uint8_t { kAtOnce, kWithGrace };

// A function that makes its process mpirun, and returns only the reason why it cannot. The job
// works as root and with more ranks than cores, and every rank gets the settings as PARTITA_*
// variables.
std::function<std::string()> MpirunStarter(const LaunchRequest& request,
                                           const std::vector<std::string>& program, Ending ending);

}  // namespace partita
