#include "launch/command/language_model.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "launch/host/host.h"
#include "launch/mpirun/supervisor.h"
#include "tensor/error.h"

namespace partita {
namespace {

// pip installs the command beside its environment's interpreter, and scripts/setup makes an
// environment in the build folder.
std::string FindPython() {
  if (const auto named = EnvironmentVariable("PARTITA_PYTHON")) return *named;
  const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const auto& path : {folder / "python3", folder.parent_path() / "venv/bin/python3"}) {
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return "python3";
}

// It looks for the modules without importing them, which would take time.
bool HasExtra(const std::string& python) {
  std::vector<std::string> words = {
      python, "-P", "-c",
      "from importlib.util import find_spec\n"
      "names = 'partita aiohttp gguf huggingface_hub jinja2 tokenizers'.split()\n"
      "raise SystemExit(not all(map(find_spec, names)))"};
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, children end without a status.
  pid_t child = 0;
  int status = 1;
  if (posix_spawnp(&child, python.c_str(), nullptr, nullptr, ArgumentsOf(words).data(), environ) ==
      0)
    waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace

int RunLanguageModel(const LaunchRequest& launch, const std::vector<std::string>& words,
                     bool is_rank) {
  std::vector<std::string> program = {FindPython(), "-P", "-m", "partita.llm"};
  program.insert(program.end(), words.begin(), words.end());
  if (!HasExtra(program[0])) {
    throw InputError(
        "`partita {}` needs the Python package with its extra llm, which {} lacks; run `pip "
        "install "
        "'.[llm]'` in Partita's folder, or name a Python 3.11 or later that has it in "
        "PARTITA_PYTHON",
        words[0], program[0]);
  }
  // mpirun would swallow what a shell's loop around this command has yet to read.
  if (words[0] == "generate" && isatty(STDIN_FILENO) == 0)
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (!is_rank) {
    return words[0] == "serve" ? SuperviseServer(launch, program)
                               : SuperviseProgram(launch, program, Ending::kAtOnce);
  }
  for (const auto& [name, value] : VariablesOf(launch.settings))
    setenv(name.c_str(), value.c_str(), /*replace=*/1);  // NOLINT(concurrency-mt-unsafe)
  execvp(program[0].c_str(), ArgumentsOf(program).data());
  throw InputError("cannot start {}", program[0]);
}

}  // namespace partita
