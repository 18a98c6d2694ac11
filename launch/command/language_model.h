// `partita generate`, `chat` and `serve`. Their ranks are processes of the Python package.
#pragma once

#include <string>
#include <vector>

#include "launch/mpirun/mpirun.h"

namespace partita {

// `words` are the command's name, and then its own options as --name=value. If a launcher has
// started this process, it becomes one rank, and else it starts them. Returns the exit status.
int RunLanguageModel(const LaunchRequest& launch, const std::vector<std::string>& words,
                     bool is_rank);

}  // namespace partita
