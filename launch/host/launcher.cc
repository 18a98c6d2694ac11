#include "launch/host/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "launch/host/host.h"
#include "tensor/error.h"

namespace partita {
namespace {

std::optional<int> IntVariable(const char* name) {
  const std::optional<std::string> text = EnvironmentVariable(name);
  if (!text) return std::nullopt;
  return static_cast<int>(std::strtol(text->c_str(), nullptr, 10));
}

// The launcher's variables, as opposed to the user's settings for MPI.
bool DescribesJob(std::string_view name) {
  const auto begins = [&](const auto& starts) {
    return std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(start); });
  };
  if (begins(std::array{"OMPI_MCA_orte_", "OMPI_MCA_ess", "OMPI_MCA_pmix", "OMPI_MCA_initial_wdir",
                        "OMPI_MCA_num_procs", "PARTITA_BIND", kRankProcessVariable}))
    return true;
  return begins(std::array{"OMPI_", "PMIX_", "PMI_", "PRTE_", "SLURM_STEP"}) &&
         !begins(std::array{"OMPI_MCA_", "OMPI_ALLOW_", "PMIX_MCA_", "PRTE_MCA_"});
}

}  // namespace

std::optional<LauncherRank> StartedByLauncher() {
  if (IsChildOfRank()) return std::nullopt;
  if (const std::optional<int> ranks = IntVariable("OMPI_COMM_WORLD_SIZE")) {
    return LauncherRank{IntVariable("OMPI_COMM_WORLD_RANK").value_or(0), *ranks};
  }
  // A step of one task is usually a shell, from which the user means to start a job.
  if (const int tasks = IntVariable("SLURM_STEP_NUM_TASKS").value_or(0); tasks > 1) {
    return LauncherRank{IntVariable("SLURM_PROCID").value_or(0), tasks};
  }
  return std::nullopt;
}

void RefuseForeignLauncher() {
  const int tasks = IntVariable("PMI_SIZE").value_or(0);
  if (tasks < 2 || IsChildOfRank() || StartedByLauncher()) return;
  throw InputError(
      "these {0} processes were started by another MPI's launcher, such as MPICH's mpiexec, and "
      "each would be a job of one rank; use `partita launch -n {0}` or Open MPI's mpirun, or unset "
      "PMI_SIZE if that is meant",
      tasks);
}

// NOLINTBEGIN(concurrency-mt-unsafe): MPI, which starts just then, changes the environment too.
void MarkAsRank() { setenv(kRankProcessVariable, std::to_string(getpid()).c_str(), 1); }

bool IsChildOfRank() { return IntVariable(kRankProcessVariable).value_or(getpid()) != getpid(); }

void ForgetParentsJob() {
  if (!IsChildOfRank()) return;
  std::vector<std::string> names;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (DescribesJob(text)) names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace partita
