#include "collectives/mpi/host.h"

#include <sched.h>

#include <array>
#include <utility>

#include "collectives/control.h"
#include "collectives/mpi/shared_segment.h"

namespace partita {
namespace {

// Open MPI's own files in /dev/shm grow as they are used, up to this size for each rank.
constexpr int64_t kMpiSegmentBytes = int64_t{4} << 20;

bool IsCrowded(MPI_Comm host, int members) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  sched_getaffinity(0, sizeof(cpus), &cpus);
  MPI_Allreduce(MPI_IN_PLACE, &cpus, sizeof(cpus), MPI_BYTE, MPI_BOR, host);
  return members > CPU_COUNT(&cpus);
}

std::optional<Rings> OpenRings(MPI_Comm host, int members, const MpiOptions& options) {
  int self = 0;
  MPI_Comm_rank(host, &self);
  const int64_t ring =
      options.ring_bytes > 0 ? options.ring_bytes : Rings::DefaultRingBytes(members);
  const int64_t part = Rings::BytesOfMember(members, ring);
  std::optional<SegmentName> segment;
  std::array<char, 64> name{};
  if (self == 0 && options.shared_memory)
    segment.emplace(members * part, members * kMpiSegmentBytes)
        .name()
        .copy(name.data(), name.size() - 1);
  MPI_Bcast(name.data(), name.size(), MPI_CHAR, 0, host);
  Buffer memory =
      options.shared_memory ? MapSegment(name.data(), members * part, self * part, part) : nullptr;
  int mapped = memory ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &mapped, 1, MPI_INT, MPI_MIN, host);
  if (mapped == 0) return std::nullopt;
  return Rings(std::move(memory), members, self, ring);
}

}  // namespace

MpiHost::MpiHost(MPI_Comm comm, const MpiOptions& options) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
  int lowest = rank;
  MPI_Bcast(&lowest, 1, MPI_INT, 0, host);
  hosts.resize(size);
  MPI_Allgather(&lowest, 1, MPI_INT, hosts.data(), 1, MPI_INT, comm);
  constexpr size_t kNameBytes = 64;
  std::string own = HostName();
  own.resize(kNameBytes);
  std::string all(size * kNameBytes, '\0');
  MPI_Allgather(own.data(), kNameBytes, MPI_CHAR, all.data(), kNameBytes, MPI_CHAR, comm);
  for (int other = 0; other < size; ++other) {
    if (hosts[other] == other) names[other] = all.substr(other * kNameBytes, kNameBytes).c_str();
    if (hosts[other] == lowest) members.push_back(other);
  }
  const int count = static_cast<int>(members.size());
  crowded = IsCrowded(host, count);
  if (count > 1) rings = OpenRings(host, count, options);
  MPI_Comm_free(&host);
}

}  // namespace partita
