// The file that lists the hosts of a job.
#pragma once

#include <string>
#include <vector>

namespace partita {

struct Host {
  std::string name;
  int slots = 0;
};

// The file's text without comments, Windows line ends or a byte order mark. mpirun reads neither of
// the last two.
std::string CleanHostfile(const std::string& path);

// Open MPI's format. A host with no `slots=` is taken to have as many cores as this one.
std::vector<Host> ReadHostfile(const std::string& path);

}  // namespace partita
