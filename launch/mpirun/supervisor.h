// Runs mpirun as a child, and sees to it that a job which has failed does end.
#pragma once

#include <string>
#include <vector>

#include "launch/mpirun/mpirun.h"

namespace partita {

// For Partita's own command. Returns its exit status, or throws what no rank could report.
int SuperviseWorkers(const LaunchRequest& request, const std::vector<std::string>& program);

// For a user's program, which keeps its standard input and its exit status.
int SuperviseProgram(const LaunchRequest& request, const std::vector<std::string>& program,
                     Ending ending = Ending::kWithGrace);

// The same for a program that runs until a signal ends it, which is then no error.
int SuperviseServer(const LaunchRequest& request, const std::vector<std::string>& program);

}  // namespace partita
