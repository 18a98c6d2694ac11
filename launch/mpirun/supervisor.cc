#include "launch/mpirun/supervisor.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <fstream>
#include <iostream>
#include <iterator>
#include <optional>
#include <set>
#include <system_error>

#include "launch/mpirun/job_errors.h"

namespace partita {
namespace {

// Signal handlers can reach nothing but globals.
volatile std::sig_atomic_t supervised = 0;
volatile std::sig_atomic_t received_signal = 0;
volatile std::sig_atomic_t shares_terminal = 0;

// A second signal would make mpirun quit without cleaning up.
void PassOnSignal(int signal, siginfo_t* info, void* /*context*/) {
  const bool has_it = shares_terminal != 0 && info->si_code == SI_KERNEL;
  if (received_signal == 0 && !has_it) kill(supervised, SIGTERM);
  received_signal = signal;
}

// The ranks of Open MPI 5 run on if mpirun is killed. They then become this process's children.
class Orphans {
 public:
  Orphans() : inherited_(Children()) { prctl(PR_SET_CHILD_SUBREAPER, 1); }

  void Kill() const {
    for (const pid_t child : Children()) {
      if (!inherited_.contains(child)) kill(child, SIGKILL);
    }
  }

 private:
  static std::set<pid_t> Children() {
    std::ifstream list(fmt::format("/proc/self/task/{}/children", getpid()));
    return {std::istream_iterator<pid_t>(list), {}};
  }

  std::set<pid_t> inherited_;
};

// Also reaps the orphans that have ended.
bool MpirunHasEnded(int& status, bool waits) {
  while (true) {
    int of_child = 0;
    const pid_t child = waitpid(-1, &of_child, waits ? 0 : WNOHANG);
    if (child <= 0) return false;
    if (child != supervised) continue;
    status = of_child;
    return true;
  }
}

// Returns the descriptor of mpirun's standard error.
int StartMpirun(const std::function<std::string()>& become_mpirun, bool keeps_input) {
  shares_terminal = keeps_input && isatty(STDIN_FILENO) != 0 ? 1 : 0;
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, children end without a status.
  std::array<int, 2> errors{};
  const pid_t child = pipe2(errors.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (child < 0) throw std::system_error(errno, std::generic_category(), "cannot start mpirun");
  if (child == 0) {
    // In a group of its own, mpirun gets Ctrl-C once, from this process. It cannot read a terminal.
    if (shares_terminal == 0) setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    std::signal(SIGTTOU, SIG_IGN);
    if (!keeps_input) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(errors[1], STDERR_FILENO);
    const std::string reason = become_mpirun();
    std::cerr << kErrorPrefix << reason << '\n';
    std::_Exit(1);
  }
  supervised = child;
  struct sigaction action = {};
  action.sa_sigaction = PassOnSignal;
  action.sa_flags = SA_SIGINFO;
  const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  close(errors[1]);
  return errors[0];
}

// Returns mpirun's exit status. After a failure mpirun waits for every host, and does so for ever
// if one is cut off. So it gets SIGTERM, then another, which makes it clean up its own host and
// quit, and at last SIGKILL. Those lose its status and its report of a lost rank. So while the
// outcome is not yet known, mpirun first gets up to 8 more seconds.
int RunMpirun(const std::function<std::string()>& become_mpirun, bool keeps_input,
              JobErrors& errors, double timeout_seconds) {
  using Clock = std::chrono::steady_clock;
  constexpr std::array kSignals = {SIGTERM, SIGTERM, SIGKILL};
  constexpr std::array kAfterSeconds = {2.2, 2.5, 3.5};
  constexpr double kMostPatience = 8;
  const double patience =
      timeout_seconds > 0 ? std::min(timeout_seconds, kMostPatience) : kMostPatience;
  const Orphans orphans;
  const int descriptor = StartMpirun(become_mpirun, keeps_input);
  std::optional<Clock::time_point> failed;
  size_t sent = 0;
  int status = 0;
  pollfd pipe = {descriptor, POLLIN};
  for (bool ended = false;;) {
    std::array<char, 4096> block{};
    const bool ready = poll(&pipe, 1, ended ? 0 : 50) > 0;
    const ssize_t got = ready ? read(descriptor, block.data(), block.size()) : 0;
    if (got > 0) errors.Add({block.data(), static_cast<size_t>(got)});
    if (ended && got <= 0) break;
    ended = ended || MpirunHasEnded(status, /*waits=*/ready && got == 0);
    if (!failed && (errors.failing() || received_signal != 0)) failed = Clock::now();
    if (failed && !ended && sent < kSignals.size() &&
        Clock::now() - *failed >
            Communicator::Seconds(kAfterSeconds[sent] + (errors.settled() ? 0 : patience))) {
      errors.Mute();  // It would only complain of that.
      kill(supervised, kSignals[sent++]);
    }
  }
  close(descriptor);
  if (WIFSIGNALED(status)) orphans.Kill();
  errors.Finish();
  return sent > 0 ? 1 : WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int Supervise(const LaunchRequest& request, const std::vector<std::string>& program, Ending ending,
              bool serves) {
  JobErrors errors(std::cerr, request.settings.log_dir, /*only_first=*/false);
  const int status = RunMpirun(MpirunStarter(request, program, ending), !serves, errors,
                               request.settings.timeout_seconds);
  if (serves && received_signal != 0) return 0;
  if (errors.ended()) return 1;
  if (received_signal != 0) {
    std::cerr << kErrorPrefix << "interrupted\n";
    return std::max(status, 1);
  }
  if (status != 0 && !errors.explained()) {
    // mpirun names no rank if the others have ended by themselves. Version 5 may then say nothing.
    const bool rank_failed = errors.failing() || (errors.silent() && status < 128);
    const char* who = rank_failed ? "a rank exited" : "mpirun ended";
    std::cerr << kErrorPrefix
              << errors.cause().value_or(fmt::format("{} with status {}", who, status)) << '\n';
  }
  return status;
}

}  // namespace

int SuperviseWorkers(const LaunchRequest& request, const std::vector<std::string>& program) {
  JobErrors errors(std::cerr, request.settings.log_dir, /*only_first=*/true);
  const int status = RunMpirun(MpirunStarter(request, program, Ending::kAtOnce), false, errors,
                               request.settings.timeout_seconds);
  if (errors.ended()) return status == 2 ? 2 : 1;
  if (received_signal != 0) throw std::runtime_error("interrupted");
  if (status == 0) return 0;
  throw std::runtime_error(
      errors.cause().value_or(fmt::format("mpirun ended with status {}", status)));
}

int SuperviseProgram(const LaunchRequest& request, const std::vector<std::string>& program,
                     Ending ending) {
  return Supervise(request, program, ending, /*serves=*/false);
}

int SuperviseServer(const LaunchRequest& request, const std::vector<std::string>& program) {
  return Supervise(request, program, Ending::kWithGrace, /*serves=*/true);
}

}  // namespace partita
