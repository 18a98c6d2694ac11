#include "launch/host/host.h"

#include <sched.h>
#include <unistd.h>

#include "collectives/threads.h"
#include "launch/host/affinity.h"
#include "launch/host/hostfile.h"
#include "launch/runtime/runtime.h"
#include "tests/support/harness.h"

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

TEST(UsableCores, AreWithinTheQuotaOfEachCgroup) {
  const Scratch root;
  root.Write("proc/self/cgroup", "0::/job/step\n");
  root.Write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(UsableCores(root.path()), PhysicalCores());
  root.Write("sys/fs/cgroup/job/cpu.max", "150000 100000\n");
  EXPECT_EQ(UsableCores(root.path()), 1);

  root.Write("proc/self/cgroup", "3:cpu,cpuacct:/old\n");
  root.Write("sys/fs/cgroup/cpu/old/cpu.cfs_period_us", "100000\n");
  root.Write("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(UsableCores(root.path()), PhysicalCores());
  root.Write("sys/fs/cgroup/cpu/old/cpu.cfs_quota_us", "20000\n");
  EXPECT_EQ(UsableCores(root.path()), 1);
}

// No host has CPUs of these numbers, so no job that runs meanwhile is disturbed.
TEST(Binding, GivesACpuToOneRankOnly) {
  const int first = 4 * (CPU_SETSIZE + getpid());
  EXPECT_TRUE(ClaimCpus({first, first + 1}));
  EXPECT_FALSE(ClaimCpus({first + 2, first + 1}));
  EXPECT_TRUE(ClaimCpus({first + 2}));
}

// Two nodes whose four cores each are numbered in turn, with a second hardware thread 8 on.
TEST(Binding, SharesCoresEvenlyAndKeepsARankOnOneNode) {
  const Scratch root;
  std::vector<int> all;
  for (int cpu = 0; cpu < 16; ++cpu) {
    const std::string folder = fmt::format("sys/devices/system/cpu/cpu{}/", all.emplace_back(cpu));
    root.Write(folder + "topology/thread_siblings_list",
               fmt::format("{},{}\n", cpu % 8, (cpu % 8) + 8));
    root.Write(folder + fmt::format("node{}", cpu % 2), "");
  }
  const auto cpus = [&](int rank, int ranks, int threads) {
    return CpusOfRank(all, rank, ranks, threads, root.path());
  };
  EXPECT_THAT(cpus(1, 2, 1), ElementsAre(1, 9, 3, 11, 5, 13, 7, 15));
  EXPECT_THAT(cpus(1, 8, 1), ElementsAre(2, 10));
  EXPECT_THAT(cpus(1, 3, 2), ElementsAre(4, 12, 6, 14));
  EXPECT_THAT(cpus(0, 1, 1), testing::SizeIs(16));
  EXPECT_THAT(cpus(0, 3, 3), ElementsAre());
  EXPECT_THAT(CpusOfRank({3, 4}, 0, 2, 1, root.path()), ElementsAre(4));
}

TEST(Hostfile, CountsSlotsAsOpenMpiDoes) {
  const Scratch scratch;
  EXPECT_THAT(
      ReadHostfile(scratch.Write("h", "# ours\na slots=4 max_slots=8\n\nb\nb\nb # again\n")),
      ElementsAre(FieldsAre("a", 4), FieldsAre("b", 3)));
  EXPECT_THAT(ErrorOf([&] { ReadHostfile(scratch.Write("h", "a slots=x")); }), HasSubstr("slots"));
}

TEST(Hostfile, IsReadAsPeopleWriteAndSaveIt) {
  const Scratch scratch;
  for (const char* text :
       {"\xEF\xBB\xBF"
        "a slots=2\r\nb slots=3\r\n",
        "// ours\na slots=2 // small\nb slots = 3",
        "/* two\nlines */\na slots=2 user_name=me\nme@b slots=3\n", "a cpu=2\nc\nb count=3\n^c"}) {
    EXPECT_THAT(ReadHostfile(scratch.Write("h", text)),
                ElementsAre(FieldsAre("a", 2), FieldsAre("b", 3)))
        << text;
  }
}

TEST(Hostfile, IsRefusedWhereMpirunWouldRefuseIt) {
  const Scratch scratch;
  const auto error = [&](const char* text) {
    return ErrorOf([&] { ReadHostfile(scratch.Write("h", text)); });
  };
  EXPECT_THAT(error("a /* slots=2"), HasSubstr("never ends"));
  EXPECT_THAT(error("a slot=2"), HasSubstr("\"slot\" is unknown"));
  EXPECT_THAT(error("a slots=2\na slots=3"), HasSubstr("twice"));
}

TEST(Cluster, HasTheMemoryOfItsMostCrowdedHost) {
  EXPECT_THAT(ClusterOf({"a", "a", "b", "b", "b"}, {1000, 1000, 1200, 1200, 1200}),
              FieldsAre(2, 360, false, true, testing::_));
  EXPECT_EQ(ClusterOf({"a", "b", "a", "b"}, {10, 10, 10, 10}).ranks_per_host, 1);
  EXPECT_TRUE(ClusterOf({"a", "b", "a", "b"}, {10, 10, 10, 10}).scattered);
  EXPECT_FALSE(ClusterOf({"a", "a", "b", "b", "c"}, {10, 10, 10, 10, 10}).scattered);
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
