#include "collectives/threads.h"

#include <thread>

#include "collectives/collectives.h"
#include "collectives/control.h"
#include "tensor/error.h"
#include "tests/collectives/checks.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Threads, PassTheTransportChecks) {
  for (const int ranks : {1, 2, 4, 7, 16}) RunOnThreads(ranks, CheckCollectives);
  RunOnThreads(3, [](Communicator& comm) { CheckLargeCounts(comm, 100003); });
}

TEST(Threads, PassTheTransportChecksOnSeveralHosts) {
  for (const std::vector<int>& hosts : std::vector<std::vector<int>>{
           {0, 0, 1, 1}, {0, 1, 2, 0, 1, 2}, {5, 5, 5, 5, 2, 2, 2, 2}, {0, 0, 0, 1, 1}}) {
    RunOnThreads(static_cast<int>(hosts.size()), [&](Communicator& comm) {
      comm.set_hosts(hosts);
      CheckCollectives(comm);
      CheckLargeCounts(comm, 1003);
    });
  }
}

// Counts what arrives from other hosts.
class Metered final : public Communicator {
 public:
  explicit Metered(Communicator& comm) : Communicator(comm.rank(), comm.size()), comm_(comm) {}

  int64_t from_afar = 0;
  int64_t messages = 0;  // Sent.

 protected:
  void Transport(std::span<const Message> sends, std::span<const Message> receives) override {
    for (const Message& message : receives)
      from_afar += hosts()[message.peer] == hosts()[rank()] ? 0 : message.view.bytes();
    comm_.Exchange({sends.begin(), sends.end()}, {receives.begin(), receives.end()});
    messages += std::ssize(sends);
  }
  std::unique_ptr<Flight> StartTransport(std::span<const Message> /*sends*/,
                                         std::span<const Message> /*receives*/,
                                         int /*channel*/) override {
    throw std::logic_error("not metered");
  }

 private:
  Communicator& comm_;
};

TEST(Collectives, SmallOnesInLargeGroupsTakeLogarithmicRounds) {
  for (const int ranks : {9, 16, 23}) {
    RunOnThreads(ranks, [&](Communicator& threads) {
      Metered comm(threads);
      comm.set_hosts(comm.everyone());
      const Tensor sum = Arange({100}, static_cast<float>(comm.rank()));
      std::vector<std::byte> scratch(400);
      AllReduce(comm, Group({{ranks, 1}}, comm.rank()), Reduction::kSum, sum.view(), sum.view(),
                scratch);
      EXPECT_EQ(comm.messages, ranks <= 16 ? 8 : 10);
      for (int i = 0; i < 100; ++i)
        EXPECT_EQ(sum.elements<float>()[i], (ranks * i) + (ranks * (ranks - 1) / 2));
    });
  }
}

TEST(Collectives, CrossTheNetworkOnceForEachHost) {
  RunOnThreads(8, [](Communicator& threads) {
    Metered comm(threads);
    comm.set_hosts({0, 0, 0, 0, 1, 1, 1, 1});
    const Group group({{8, 1}}, comm.rank());
    const Tensor all = Ones({8, 100}, DType::kUInt8);
    std::vector<View> parts;
    for (const int member : group.ranks) parts.push_back(Crop(all.view(), {{member, 0}, {1, 100}}));
    std::vector<std::byte> scratch(200);
    ReduceScatter(comm, group, Reduction::kSum, parts, parts[group.self], scratch);
    EXPECT_EQ(comm.from_afar, 100);
    AllGather(comm, group, parts[group.self], parts);
    EXPECT_EQ(comm.from_afar, 200);
    AllReduce(comm, group, Reduction::kSum, all.view(), all.view(), scratch);
    EXPECT_EQ(comm.from_afar, 400);
    EXPECT_EQ(comm.bytes_received(), 4 * 700);
    EXPECT_THAT(all.ToVector<int>(), testing::Each(64));
  });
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
