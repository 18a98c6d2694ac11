#include "collectives/mpi/own_segment.h"

#include <mpi.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <set>
#include <string>

namespace partita {
namespace {

// They are called vader_segment.*.R in Open MPI 4 and sm_segment.*.R in 5, for the local rank R.
std::set<std::string> MappedSegments() {
  std::set<std::string> paths;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    for (const char* start : {"/dev/shm/vader_segment.", "/dev/shm/sm_segment."}) {
      if (const size_t at = line.find(start); at != std::string::npos)
        paths.insert(line.substr(at));
    }
  }
  return paths;
}

// MPI_Finalize complains if the file is not there to remove. Before anything else, it deletes the
// attributes of MPI_COMM_SELF, which calls this.
int PutBackEmpty(MPI_Comm /*comm*/, int /*key*/, void* path, void* /*state*/) {
  const std::ofstream empty(*static_cast<const std::string*>(path));
  return MPI_SUCCESS;
}

}  // namespace

void UnlinkMpiSegment() {
  // NOLINTBEGIN(concurrency-mt-unsafe): nothing sets them meanwhile.
  const char* rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  const char* ranks = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  // NOLINTEND(concurrency-mt-unsafe)
  const std::set<std::string> paths = MappedSegments();
  int all_mapped = paths.empty() || (ranks != nullptr && std::to_string(paths.size()) == ranks);
  MPI_Allreduce(MPI_IN_PLACE, &all_mapped, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  for (const std::string& path : paths) {
    if (all_mapped == 0 || rank == nullptr || !path.ends_with(std::string(".") + rank) ||
        unlink(path.c_str()) != 0) {
      continue;
    }
    static auto* const kOwn = new std::string(path);  // MPI may end after static objects have.
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, PutBackEmpty, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, kOwn);
  }
}

}  // namespace partita
