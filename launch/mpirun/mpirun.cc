#include "launch/mpirun/mpirun.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <initializer_list>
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

using Names = std::initializer_list<std::string_view>;

// Whether the user has given one of these options to mpirun, or set one of these MCA parameters,
// there or in the environment.
bool UserSets(const LaunchRequest& request, Names options, Names parameters) {
  for (const std::string& word : request.mpi_args) {
    const size_t dashes = std::min(word.find_first_not_of('-'), word.size());
    const std::string name = word.substr(dashes, word.find('=') - dashes);
    if (std::ranges::count(dashes > 0 ? options : parameters, name) > 0) return true;
  }
  return std::ranges::any_of(parameters, [](std::string_view name) {
    return EnvironmentVariable(fmt::format("OMPI_MCA_{}", name).c_str()) ||
           EnvironmentVariable(fmt::format("PRTE_MCA_{}", name).c_str());
  });
}

bool UserPlacesRanks(const LaunchRequest& request) {
  return UserSets(
      request,
      {"bind-to", "bind-to-core", "bind-to-socket", "map-by", "rankfile", "rf", "cpu-set",
       "cpu-list", "cpus-per-proc", "cpus-per-rank", "slot-list"},
      {"hwloc_base_binding_policy", "hwloc_default_binding_policy", "rmaps_base_mapping_policy",
       "rmaps_default_mapping_policy", "hwloc_base_cpu_list", "hwloc_base_cpu_set",
       "hwloc_default_cpu_list", "rmaps_rank_file_path", "orte_rankfile"});
}

bool UserNamesHosts(const LaunchRequest& request) {
  return !request.hostfile.empty() ||
         UserSets(request,
                  {"H", "host", "hostfile", "machinefile", "default-hostfile", "add-host",
                   "add-hostfile", "rankfile", "rf", "app"},
                  {"orte_default_hostfile", "prte_default_hostfile", "orte_default_dash_host",
                   "prte_default_dash_host"});
}

// A path at which mpirun finds the clean hostfile. The copy is in memory, and ends with this
// process.
std::string HostfileForMpirun(const std::string& path) {
  const std::string text = CleanHostfile(path);
  const int copy = memfd_create("hostfile", MFD_CLOEXEC);
  if (write(copy, text.data(), text.size()) != std::ssize(text))
    throw std::system_error(errno, std::generic_category(), "cannot copy " + path);
  return fmt::format("/proc/{}/fd/{}", getpid(), copy);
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
  if (!scheduled && !UserNamesHosts(request)) {
    // One host needs no ssh, which mpirun otherwise insists on, and no search for a fast network,
    // which takes 200 ms.
    variables["OMPI_MCA_plm_rsh_agent"] = "false";
    variables["OMPI_MCA_pml"] = "ob1";
    // Version 5 would ask the kernel for routes to the host itself, and warn if it finds none.
    variables["OMPI_MCA_reachable"] = "weighted";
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
  const bool crowded = request.hostfile.empty() && ranks * settings.threads > UsableCores();
  Words words = {"mpirun", "--oversubscribe", "-n", std::to_string(ranks)};
  const auto add = [&](const Words& more) { words.insert(words.end(), more.begin(), more.end()); };
  if (!request.hostfile.empty()) add({"--hostfile", HostfileForMpirun(request.hostfile)});
  // Ranks bind themselves, since mpirun knows neither their threads nor which are to be neighbours.
  if (!UserPlacesRanks(request)) add({"--bind-to", "none", "-x", "PARTITA_BIND=1"});
  // Version 5 ignores this variable when it may oversubscribe.
  const auto binding = EnvironmentVariable("PRTE_MCA_hwloc_default_binding_policy");
  if (binding && !UserSets(request, {"bind-to"}, {})) add({"--bind-to", *binding});
  for (const char* name : {"PARTITA_SHARED_MEMORY", "PARTITA_JULIA", "PARTITA_API_KEY",
                           "PARTITA_CACHE_DIR", "PARTITA_CACHE_SIZE"}) {
    if (EnvironmentVariable(name)) add({"-x", name});
  }
  for (const auto& [name, value] : VariablesOf(settings))
    add({"-x", fmt::format("{}={}", name, value)});
  add(request.mpi_args);
  add(program);
  return {words, MpiDefaults(request, crowded)};
}

// Returns the reason, if it fails.
std::string Exec(Command command) {
  if (IsChildOfRank()) unsetenv("PARTITA_LOG_DIR");  // NOLINT(concurrency-mt-unsafe)
  ForgetParentsJob();
  for (const auto& [name, value] : command.defaults) {
    setenv(name.c_str(), value.c_str(), /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
  }
  execvp(command.words[0].c_str(), ArgumentsOf(command.words).data());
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

std::vector<char*> ArgumentsOf(std::vector<std::string>& words) {
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  return arguments;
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
    slots = std::max(UsableCores() / request.settings.threads, 1);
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
