#include "launch/host.h"

#include "collectives/threads.h"
#include "launch/runtime.h"
#include "tests/harness.h"

namespace partita {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

TEST(HostMemory, IsTheLeastThatTheKernelAndEachCgroupLeave) {
  const Scratch root;
  root.Write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  EXPECT_THAT(MemoryOfHost(root.path()), FieldsAre(9000 * 1024, 8000 * 1024));
  root.Write("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  root.Write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.Write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.Write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_THAT(MemoryOfHost(root.path()), FieldsAre(5000, 4000));
  root.Write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "3000\n");
  EXPECT_THAT(MemoryOfHost(root.path()), FieldsAre(3000, 3000));
}

TEST(Hostfile, CountsSlotsAsOpenMpiDoes) {
  const Scratch scratch;
  EXPECT_THAT(
      ReadHostfile(scratch.Write("h", "# ours\na slots=4 max_slots=8\n\nb\nb\nb # again\n")),
      ElementsAre(FieldsAre("a", 4), FieldsAre("b", 3)));
  EXPECT_THAT(ErrorOf([&] { ReadHostfile(scratch.Write("h", "a slots=x")); }), HasSubstr("slots"));
}

TEST(Hostfile, IsRefusedWhereMpirunWouldRefuseIt) {
  const Scratch scratch;
  const auto error = [&](const char* text) {
    return ErrorOf([&] { ReadHostfile(scratch.Write("h", text)); });
  };
  EXPECT_THAT(error("a slots=2\r\n"), HasSubstr("Windows line ends"));
  EXPECT_THAT(error("a slot=2"), HasSubstr("\"slot\" is unknown"));
  EXPECT_THAT(error("a slots=2\na slots=3"), HasSubstr("twice"));
}

TEST(Cluster, HasTheMemoryOfItsMostCrowdedHost) {
  EXPECT_THAT(ClusterOf({"a", "a", "b", "b", "b"}, {1000, 1000, 1200, 1200, 1200}),
              FieldsAre(2, 360, false));
  EXPECT_EQ(ClusterOf({"a", "b", "a", "b"}, {10, 10, 10, 10}).ranks_per_host, 1);
}

TEST(Runtime, NamesTheRankWhoseCopyOfAFileDiffers) {
  const Scratch scratch;
  const std::vector copies = {scratch.Write("a", "weights"), scratch.Write("b", "weights"),
                              scratch.Write("c", "weighty")};
  RunOnThreads(3, [&](Communicator& comm) {
    const Runtime runtime(comm, {});
    EXPECT_THAT(
        ErrorOf([&] { runtime.CheckSameFiles({copies[0], copies[comm.rank()]}); }),
        HasSubstr("c differs from rank 0's copy; every host needs the same file (rank 2 on"));
  });
}

}  // namespace
}  // namespace partita
