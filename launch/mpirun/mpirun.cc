#include "launch/mpirun/mpirun.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <sstream>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "launch/host/host.h"
#include "launch/host/hostfile.h"
#include "tensor/error.h"

namespace partita {
namespace {

using Words = std::vector<std::string>;

std::optional<int> IntVariable(const char* name) {
  const std::optional<std::string> text = EnvironmentVariable(name);
  if (!text) return std::nullopt;
  return static_cast<int>(std::strtol(text->c_str(), nullptr, 10));
}

bool Mentions(const Words& words, std::string_view part) {
  return std::ranges::any_of(
      words, [&](const std::string& word) { return word.find(part) != std::string::npos; });
}

// Open MPI's settings go in the environment, where the user's own, there or in --mpi-arg, win.
std::map<std::string, std::string> MpiDefaults(const LaunchRequest& request, bool crowded) {
  std::map<std::string, std::string> variables = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                                  {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"}};
  if (crowded) {
    variables["OMPI_MCA_mpi_yield_when_idle"] = "1";
    variables["OMP_WAIT_POLICY"] = "passive";
  }
  const bool scheduled =
      std::ranges::any_of(std::array{"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE"},
                          [](const char* name) { return EnvironmentVariable(name).has_value(); });
  if (request.hostfile.empty() && !scheduled && !Mentions(request.mpi_args, "-H") &&
      !Mentions(request.mpi_args, "host") && !Mentions(request.mpi_args, "machinefile")) {
    // One host needs no ssh, which mpirun otherwise insists on, and no search for a fast network,
    // which takes 200 ms.
    variables["OMPI_MCA_plm_rsh_agent"] = "false";
    variables["OMPI_MCA_pml"] = "ob1";
  }
  return variables;
}

struct Command {
  Words words;
  std::map<std::string, std::string> defaults;
};

Command MpirunCommand(const LaunchRequest& request, const Words& program) {
  if (std::ranges::count(program, ":") > 0) {
    throw InputError("mpirun would take the argument \":\" as the start of a second program");
  }
  const RuntimeSettings& settings = request.settings;
  const int ranks = RanksOf(request);
  const bool crowded = request.hostfile.empty() && ranks * settings.threads > PhysicalCores();
  Words words = {"mpirun", "--oversubscribe", "-n", std::to_string(ranks)};
  const auto add = [&](const Words& more) { words.insert(words.end(), more.begin(), more.end()); };
  if (!request.hostfile.empty()) add({"--hostfile", request.hostfile});
  // Ranks bind themselves, since mpirun knows neither their threads nor which are to be neighbours.
  const auto places_ranks = [&](const char* part) { return Mentions(request.mpi_args, part); };
  if (std::ranges::none_of(std::array{"bind", "map", "rankfile", "cpu"}, places_ranks) &&
      !EnvironmentVariable("OMPI_MCA_hwloc_base_binding_policy") &&
      !EnvironmentVariable("OMPI_MCA_rmaps_base_mapping_policy"))
    add({"--bind-to", "none", "-x", "PARTITA_BIND=1"});
  for (const char* name : {"PARTITA_SHARED_MEMORY", "PARTITA_JULIA"}) {
    if (EnvironmentVariable(name)) add({"-x", name});
  }
  if (!settings.log_dir.empty()) add({"-x", "PARTITA_LOG_DIR=" + settings.log_dir});
  add({"-x", "PARTITA_LOG_LEVEL=" + settings.log_level});
  add({"-x", fmt::format("PARTITA_TIMEOUT={}", settings.timeout_seconds)});
  add({"-x", fmt::format("PARTITA_THREADS={}", settings.threads)});
  add(request.mpi_args);
  add(program);
  return {words, MpiDefaults(request, crowded)};
}

// Returns the reason, if it fails.
std::string Exec(Command command) {
  for (const auto& [name, value] : command.defaults) {
    setenv(name.c_str(), value.c_str(), /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
  }
  std::vector<char*> arguments;
  for (std::string& word : command.words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments[0], arguments.data());
  return fmt::format("cannot start mpirun: {}; install Open MPI (openmpi-bin on Debian)",
                     std::generic_category().message(errno));
}

// mpirun looks along PATH and then in the current folder.
bool IsProgram(const std::string& name) {
  std::istringstream folders(EnvironmentVariable("PATH").value_or("") + ":.");
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (access((std::filesystem::path(folder) / name).c_str(), X_OK) == 0) return true;
  }
  return false;
}

}  // namespace

std::optional<LauncherRank> StartedByLauncher() {
  if (const std::optional<int> ranks = IntVariable("OMPI_COMM_WORLD_SIZE")) {
    return LauncherRank{IntVariable("OMPI_COMM_WORLD_RANK").value_or(0), *ranks};
  }
  // A step of one task is usually a shell, from which the user means to start a job.
  if (const int tasks = IntVariable("SLURM_STEP_NUM_TASKS").value_or(0); tasks > 1) {
    return LauncherRank{IntVariable("SLURM_PROCID").value_or(0), tasks};
  }
  return std::nullopt;
}

void CheckSeenByMpi(const LauncherRank& launcher, const Communicator& comm) {
  if (comm.size() != launcher.ranks) {
    throw InputError(
        "the launcher started {} tasks, but MPI sees {}; with Slurm, use srun --mpi=pmix",
        launcher.ranks, comm.size());
  }
}

int RanksOf(const LaunchRequest& request) {
  int slots = 0;
  if (request.hostfile.empty()) {
    slots = std::max(PhysicalCores() / request.settings.threads, 1);
  } else {
    for (const Host& host : ReadHostfile(request.hostfile)) slots += host.slots;
  }
  return request.ranks > 0 ? request.ranks : slots;
}

std::function<std::string()> MpirunStarter(const LaunchRequest& request, const Words& program,
                                           Ending ending) {
  if (request.hostfile.empty() && request.mpi_args.empty() && !IsProgram(program[0])) {
    throw InputError("cannot start {}: there is no such program", program[0]);
  }
  Command command = MpirunCommand(request, program);
  if (ending == Ending::kAtOnce) command.defaults["OMPI_MCA_odls_base_sigkill_timeout"] = "0";
  return [command = std::move(command)] { return Exec(command); };
}

}  // namespace partita
