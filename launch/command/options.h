// The command line.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launch/command/run_model.h"
#include "launch/mpirun/mpirun.h"

namespace partita {

enum class Command : uint8_t {
  kHelp,
  kRun,
  kPlan,
  kLaunch,
  kLogs,
  kCalibrate,
  kOps,
  kLanguageModel
};

struct Options {
  Command command = Command::kHelp;
  std::string help;  // Or the version.
  LaunchRequest launch;
  RunRequest run;
  // What to start on each rank. For `run` and `calibrate` it is this command, without the
  // launcher's options. For a language model it is what RunLanguageModel takes.
  std::vector<std::string> program;
  std::string json_file;
  std::string html_file;
  std::string onnx_file;
  std::string explain;
  std::string machine_output;
  std::vector<std::string> log_dirs;
  std::vector<int> log_ranks;
};

// Throws InputError.
Options ParseOptions(int argc, const char* const* argv);

}  // namespace partita
