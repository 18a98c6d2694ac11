#include "collectives/threads.h"

#include <thread>

#include "collectives/control.h"
#include "graph/error.h"
#include "tests/collectives/checks.h"
#include "tests/harness.h"

namespace partita {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Threads, PassTheTransportChecks) {
  for (const int ranks : {1, 2, 4, 7, 16}) RunOnThreads(ranks, CheckCollectives);
  RunOnThreads(3, [](Communicator& comm) { CheckLargeCounts(comm, 100003); });
}

TEST(Threads, WakeEveryRankWhenOneThrows) {
  const auto job = [](Communicator& comm) {
    if (comm.rank() == 2) throw std::runtime_error("the cause");
    Barrier(comm);
  };
  EXPECT_THAT([&] { RunOnThreads(5, job); }, ThrowsMessage<std::runtime_error>("the cause"));
}

TEST(Threads, TimeOutNamingTheLateRank) {
  const auto job = [](Communicator& comm) {
    comm.set_timeout(std::chrono::milliseconds(20));
    if (comm.rank() == 0) Barrier(comm);
  };
  EXPECT_THAT([&] { RunOnThreads(2, job); },
              ThrowsMessage<TransportError>(HasSubstr("for rank 1")));
}

TEST(OnRoot, MayOutlastTheTimeOut) {
  int finished = 0;
  RunOnThreads(3, [&](Communicator& comm) {
    comm.set_timeout(std::chrono::seconds(1));
    OnRoot(comm, [&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(1500));
      ++finished;
    });
  });
  EXPECT_EQ(finished, 1);
}

TEST(Together, GivesEveryRankTheLowestRanksError) {
  RunOnThreads(4, [](Communicator& comm) {
    const auto failing_from = [&](int first) {
      return ErrorOf([&] {
        Together(comm, [&] {
          if (comm.rank() >= first) throw InputError("fault {}", comm.rank());
        });
      });
    };
    EXPECT_EQ(failing_from(4), "no error");
    EXPECT_EQ(failing_from(2), "fault 2 (rank 2 on host " + HostName() + ")");
    EXPECT_EQ(failing_from(0), "fault 0");
  });
}

}  // namespace
}  // namespace partita
