// The `partita` command.
#include <google/protobuf/stubs/logging.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <exception>
#include <filesystem>
#include <future>
#include <iostream>
#include <memory>
#include <optional>
#include <thread>

#include "collectives/control.h"
#include "collectives/mpi/world.h"
#include "engine/evaluate.h"
#include "formats/output_file.h"
#include "launch/command/calibrate.h"
#include "launch/command/language_model.h"
#include "launch/command/options.h"
#include "launch/command/plan_model.h"
#include "launch/logs/logs.h"
#include "launch/mpirun/supervisor.h"
#include "planner/show/page.h"
#include "planner/show/text.h"
#include "tensor/error.h"

namespace partita {
namespace {

// UCX, which some builds of Open MPI link, takes over SIGHUP while it is loaded. So whether nohup
// has set that to be ignored is noted before any library starts.
bool under_nohup = false;

void NoteNohup() {
  struct sigaction action = {};
  under_nohup = sigaction(SIGHUP, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

[[gnu::used, gnu::section(".preinit_array")]] void (*const kBeforeLibraries)() = NoteNohup;

int StatusOf(const std::exception& error) {
  return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
}

// One write, so that it arrives whole among the output of other ranks. The further lines of a
// backtrace are indented.
void Print(const std::exception& error) {
  std::string message;
  for (const unsigned char c : std::string_view(error.what())) {
    message +=
        c == '\n' ? "\n  " : std::string(1, std::iscntrl(c) != 0 ? '?' : static_cast<char>(c));
  }
  std::cout.flush();
  std::cerr << std::string(kErrorPrefix) + message + '\n';
}

void CheckAsked(int asked, int started) {
  if (asked != 0 && asked != started) {
    throw InputError("-n {} differs from the {} that the launcher started; leave -n out", asked,
                     Counted(started, "rank"));
  }
}

void WriteCalibration(const Runtime& runtime, const std::string& path) {
  if (!path.empty()) OnRoot(runtime.comm(), [&] { CheckWritable(path); });
  const Machine machine = Calibrate(runtime);
  OnRoot(runtime.comm(), [&] {
    if (!path.empty()) WriteFile(path, MachineFileText(machine));
    std::cout << MachineFileText(machine);
  });
}

// MPI's own start and end wait for every rank, without a time-out.
void WithinTime(double seconds, const char* what, int rank, const std::function<void()>& action) {
  std::promise<void> done;
  const std::jthread watch([&, end = done.get_future()] {
    if (seconds == 0 || end.wait_for(Communicator::Seconds(seconds)) == std::future_status::ready)
      return;
    Print(Timeout(fmt::format("rank {} {} {:g} s for MPI to {} on all ranks", rank, Timeout::kWords,
                              seconds, what)));
    std::_Exit(1);
  });
  const std::promise<void> until_return = std::move(done);
  action();
}

int Work(const Options& options, const LauncherRank& launcher, Communicator& comm) {
  std::optional<Runtime> runtime;
  try {
    CheckSeenByMpi(launcher, comm);
    CheckAsked(options.launch.ranks, comm.size());
    runtime.emplace(comm, options.launch.settings);
    if (options.command == Command::kRun) {
      RunModel(*runtime, options.run, std::cout, std::cerr);
    } else {
      WriteCalibration(*runtime, options.machine_output);
    }
    std::cout.flush();
    return 0;
  } catch (const std::exception& error) {
    if (runtime) runtime->LogError(error.what());
    // Errors are agreed on by all ranks, as this barrier confirms; else this rank is on its own.
    try {
      if (dynamic_cast<const TransportError*>(&error) != nullptr) throw;
      comm.set_timeout(std::chrono::seconds(2));
      Barrier(comm);
    } catch (const TransportError&) {
      Print(error);
      MpiWorld::Abort(StatusOf(error));
    }
    if (launcher.rank == 0) Print(error);
    return StatusOf(error);
  }
}

int RunAsRank(const Options& options, const LauncherRank& launcher) {
  constexpr double kLeastSecondsToStart = 60;
  const double timeout = options.launch.settings.timeout_seconds;
  std::optional<MpiWorld> world;
  std::unique_ptr<Communicator> comm;
  WithinTime(timeout == 0 ? 0 : std::max(timeout, kLeastSecondsToStart), "start", launcher.rank,
             [&] { comm = JoinRanks(world.emplace(), options.launch.settings); });
  const int status = Work(options, launcher, *comm);
  WithinTime(timeout == 0 ? 0 : timeout + 2, "end", launcher.rank, [&] {
    comm = nullptr;
    world.reset();
  });
  return status;
}

int Dispatch(const Options& options, const std::optional<LauncherRank>& launcher) {
  switch (options.command) {
    case Command::kRun:
    case Command::kCalibrate:
      RefuseForeignLauncher();
      return launcher ? RunAsRank(options, *launcher)
                      : SuperviseWorkers(options.launch, options.program);
    case Command::kLaunch:
      return SuperviseProgram(options.launch, options.program);
    case Command::kLanguageModel:
      RefuseForeignLauncher();
      if (launcher) CheckAsked(options.launch.ranks, launcher->ranks);
      return RunLanguageModel(options.launch, options.program, launcher.has_value());
    case Command::kPlan:
      if (launcher && launcher->rank != 0) break;
      PrintPlan(options,
                launcher && options.launch.ranks == 0 ? launcher->ranks : RanksOf(options.launch));
      break;
    case Command::kLogs:
      MergeLogs(options.log_dirs, options.log_ranks, std::cout);
      break;
    case Command::kOps:
      std::cout << OperatorTable();
      break;
    case Command::kHelp:
      std::cout << options.help;
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return 0;
}

}  // namespace
}  // namespace partita

int main(int argc, char** argv) {
  if (partita::under_nohup) std::signal(SIGHUP, SIG_IGN);
  google::protobuf::SetLogHandler(nullptr);  // Its complaints come back as Partita's errors.
  const std::optional<partita::LauncherRank> launcher = partita::StartedByLauncher();
  try {
    return partita::Dispatch(partita::ParseOptions(argc, argv), launcher);
  } catch (const std::exception& error) {
    // All ranks have the same bad usage, and rank 0 reports it. The others succeed, or mpirun might
    // end rank 0 before it has printed.
    if (launcher && launcher->rank != 0) return 0;
    partita::Print(error);
    return partita::StatusOf(error);
  }
}
