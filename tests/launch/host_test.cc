#include "launch/host.h"

#include "collectives/threads.h"
#include "launch/runtime.h"
#include "tests/harness.h"

namespace partita {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

TEST(AvailableMemory, IsTheLeastThatTheKernelAndEachCgroupLeave) {
  const Scratch root;
  root.Write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    8000 kB\n");
  EXPECT_EQ(AvailableMemory(root.path()), 8000 * 1024);
  root.Write("proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
  root.Write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.Write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.Write("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 3000\n");
  EXPECT_EQ(AvailableMemory(root.path()), 4000);
  root.Write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "3000\n");
  EXPECT_EQ(AvailableMemory(root.path()), 3000);
}

TEST(Hostfile, CountsSlotsAsOpenMpiDoes) {
  const Scratch scratch;
  EXPECT_THAT(
      ReadHostfile(scratch.Write("h", "# ours\r\na slots=4 max_slots=8\r\n\nb\nb\nb # again\n")),
      ElementsAre(FieldsAre("a", 4), FieldsAre("b", 3)));
  EXPECT_THAT(ErrorOf([&] { ReadHostfile(scratch.Write("h", "a slots=x")); }), HasSubstr("slots"));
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
