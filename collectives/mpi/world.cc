#include "collectives/mpi/world.h"

#include <fmt/format.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <list>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "collectives/mpi/desk.h"
#include "collectives/mpi/host.h"
#include "collectives/mpi/own_segment.h"
#include "collectives/mpi/requests.h"
#include "collectives/mpi/roll_call.h"
#include "tensor/error.h"

namespace partita {
namespace {

// Below MPI_THREAD_SERIALIZED, only the thread that has started MPI may call it. The threads that
// share a rank's tiles never do.
void CheckThread() {
  thread_local bool allowed = false;
  if (allowed) return;
  int level = 0;
  int main = 0;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&main);
  allowed = level >= MPI_THREAD_SERIALIZED || main != 0;
  if (allowed) return;
  throw InputError(
      "MPI was started with the thread level {}, so only the thread that started it may make this "
      "call; make it there, or start MPI with MPI_THREAD_SERIALIZED",
      level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED");
}

// Whether a rank of another host has not answered a roll call.
bool host_is_cut_off = false;

class MpiCommunicator final : public Communicator {
 public:
  MpiCommunicator(MPI_Comm comm, int rank, int size, const MpiOptions& options)
      : Communicator(rank, size),
        comm_(comm),
        chunk_bytes_(options.chunk_bytes),
        host_(comm, options),
        roll_call_(comm, [this] { return LatePeers(); }),
        desk_(comm) {
    if (std::ssize(host_.members) < size) set_hosts(host_.hosts);
  }
  ~MpiCommunicator() override {
    if (MpiWorld::Running()) MPI_Comm_free(&comm_);
  }

  bool has_rings() const override { return host_.rings.has_value(); }

  void Poll() override {
    AdvanceFlights();
    Communicator::Poll();
  }

  void Serve(const Service& service) override { desk_.Open(service); }

  std::string AskRoot(const std::string& request) override {
    int64_t size = 0;
    desk_.Ask(request);
    Await(desk_.Expect(&size, sizeof(size)));
    std::string reply(size, '\0');
    Await(desk_.Expect(reply.data(), size));
    return reply;
  }

 protected:
  void Transport(std::span<const Message> sends, std::span<const Message> receives) override {
    CheckUsable();
    if (host_.rings) host_.rings->Clear();
    Requests requests;
    for (const Message& message : receives) Post(message, /*sending=*/false, requests);
    for (const Message& message : sends) Post(message, /*sending=*/true, requests);
    Await(std::move(requests));
  }

  // A ring keeps its messages in order, so these go through MPI even within a host. Open MPI sends
  // a chunk under 64 KiB without first asking the receiver, and the kernel then carries it while
  // both ranks compute. A large message must not pile up at a receiver that is not ready.
  std::unique_ptr<Flight> StartTransport(std::span<const Message> sends,
                                         std::span<const Message> receives, int channel) override {
    constexpr int64_t kEagerBytes = 60 << 10;
    constexpr int64_t kMostEagerBytes = 8 << 20;
    CheckUsable();
    Requests requests;
    for (const bool sending : {false, true}) {
      for (const Message& message : sending ? sends : receives) {
        const bool eager = message.view.bytes() <= kMostEagerBytes;
        requests.Post(comm_, message, sending, kFirstChannelTag + channel,
                      eager ? std::min(kEagerBytes, chunk_bytes_) : chunk_bytes_);
      }
    }
    return std::make_unique<MpiFlight>(*this, std::move(requests));
  }

 private:
  class MpiFlight final : public Flight {
   public:
    MpiFlight(MpiCommunicator& comm, Requests requests)
        : comm_(comm), requests_(comm.flights_.insert(comm.flights_.end(), std::move(requests))) {}
    ~MpiFlight() override { comm_.flights_.erase(requests_); }

    bool Advance() override { return requests_->Test(); }
    void Wait() override { comm_.Await(std::exchange(*requests_, {})); }

   private:
    MpiCommunicator& comm_;
    std::list<Requests>::iterator requests_;
  };

  static void CheckUsable() {
    if (!MpiWorld::Running()) throw TransportError("the program has finalised MPI");
    CheckThread();
  }

  // Returns whether all are over.
  bool AdvanceFlights() {
    bool over = true;
    for (Requests& flight : flights_) over = flight.Test() && over;
    return over;
  }

  void Post(const Message& message, bool sending, Requests& requests) {
    if (host_.rings && host_.hosts[message.peer] == host_.members.front()) {
      const auto member = std::ranges::lower_bound(host_.members, message.peer);
      host_.rings->Post(static_cast<int>(member - host_.members.begin()), message.view, sending);
    } else {
      requests.Post(comm_, message, sending, kExchangeTag, chunk_bytes_);
    }
  }

  // Polls rather than blocks: that gives the time-out, and it gives the core away when ranks
  // outnumber cores, whichever way mpirun was started.
  void Await(Requests requests) {
    CheckUsable();
    requests_ = std::move(requests);
    auto start = std::chrono::steady_clock::now();
    auto moved = start;
    auto told = start;
    std::vector<int> awaited;
    for (;;) {
      bool advanced = host_.rings && host_.rings->Advance();
      const bool done = requests_.Test();
      if (done && (!host_.rings || host_.rings->done())) break;
      if (desk_.Attend()) {
        advanced = true;
        roll_call_.AskForPatience(timeout());
      }
      const auto now = std::chrono::steady_clock::now();
      if (now - told > std::chrono::seconds(1)) {
        told = now;
        const std::vector<int> before = std::exchange(awaited, LatePeers());
        if (awaited != before) TellOfWait(awaited);
      }
      start = std::max(start, roll_call_.patient_since());
      if (timeout() > Seconds::zero() && now - start > timeout() && !roll_call_.Yields()) GiveUp();
      if (advanced) {
        moved = now;
      } else {
        Idle(now - moved, /*only_rings=*/done && AdvanceFlights() && !desk_.is_busy());
      }
    }
    if (!awaited.empty()) TellOfWait({});
  }

  // Returns if another rank is to report the time-out.
  void GiveUp() {
    const std::vector<int> late = LatePeers();
    if (late.empty()) return;
    const std::optional<std::vector<int>> silent = roll_call_.Call();
    if (!silent) return;
    if (silent->empty()) throw TimedOut(late);
    std::set<std::string> names;
    for (const int peer : *silent) {
      names.insert(host_.names[host_.hosts[peer]]);
      host_is_cut_off = host_is_cut_off || host_.hosts[peer] != host_.members.front();
    }
    const bool one = silent->size() == 1;
    throw TimedOut(late,
                   fmt::format("{} on host {} {} stopped, busy or cut off: ", RanksText(*silent),
                               fmt::join(names, ", "), one ? "is" : "are"));
  }

  // A peer on this host wakes a sleeping rank, but MPI does not. So a rank that expects a message
  // through MPI sleeps only briefly.
  void Idle(Seconds idle, bool only_rings) {
    constexpr Seconds kSpin{20e-6};
    constexpr Seconds kYield{20e-3};
    constexpr Seconds kNap{50e-6};
    constexpr Seconds kLongestSleep{2e-3};
    if (idle > kYield) {
      Poll();
      // This also lets MPI move any message of the program's own, which the peer may be waiting
      // for.
      roll_call_.Answer();
    }
    if (only_rings && (host_.crowded || idle > kYield)) {
      host_.rings->Sleep(idle > kYield ? kLongestSleep : kYield);
    } else if (idle > kYield) {
      std::this_thread::sleep_for(kNap);
    } else if (idle > kSpin) {
      std::this_thread::yield();
    }
  }

  std::vector<int> LatePeers() {
    std::vector<int> late = requests_.LatePeers();
    if (host_.rings) {
      for (const int member : host_.rings->LateMembers()) late.push_back(host_.members[member]);
    }
    return late;
  }

  MPI_Comm comm_;
  int64_t chunk_bytes_;
  MpiHost host_;
  RollCall roll_call_;
  Desk desk_;
  Requests requests_;  // Those of the current wait.
  std::list<Requests> flights_;
};

}  // namespace

MpiWorld::MpiWorld() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized != 0) return;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  owns_mpi_ = true;
}

MpiWorld::~MpiWorld() {
  if (owns_mpi_ && Running()) MPI_Finalize();
}

bool MpiWorld::Running() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  int finalized = 0;
  MPI_Finalized(&finalized);
  return initialized != 0 && finalized == 0;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it needs MPI to be initialised.
std::unique_ptr<Communicator> MpiWorld::Connect(const MpiOptions& options) const {
  if (options.chunk_bytes < 1 || options.chunk_bytes > INT32_MAX ||
      options.ring_bytes % kAlignment != 0)
    throw std::invalid_argument("bad chunk or ring size");
  CheckThread();
  if (!options.parent) UnlinkMpiSegment();
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(options.parent ? MPI_Comm_f2c(*options.parent) : MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_ARE_FATAL);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  return std::make_unique<MpiCommunicator>(comm, rank, size, options);
}

// A host's daemon that cannot reach mpirun would wait for its orders for a quarter of an hour. Once
// it has had time to pass on what this rank has printed, it is told to clean up and end.
void MpiWorld::Abort(int status) {
  std::string parent;
  std::ifstream(fmt::format("/proc/{}/comm", getppid())) >> parent;
  if (host_is_cut_off && (parent == "orted" || parent == "prted")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    kill(getppid(), SIGTERM);
  }
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

}  // namespace partita
