#include "collectives/mpi/world.h"

#include <fmt/format.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "collectives/mpi/host.h"
#include "collectives/mpi/own_segment.h"
#include "collectives/mpi/roll_call.h"
#include "tensor/error.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

// A strided view as an MPI datatype, so that the library packs it as it goes and no staging
// buffer is needed. MPI lets a datatype be freed while a request still uses it.
class Datatype {
 public:
  explicit Datatype(const View& view) {
    const int64_t size = SizeOf(view.dtype);
    const RowWalk walk(view.window.shape, {view.window.strides});
    count_ = static_cast<int>(size * (walk.step(0) == 1 ? walk.length() : 1));
    if (walk.step(0) != 1) Repeat(walk.length(), walk.step(0) * size);
    for (const RowWalk::Loop& loop : walk.loops()) Repeat(loop.count, loop.strides[0] * size);
    if (type_ != MPI_BYTE) MPI_Type_commit(&type_);
  }
  Datatype(const Datatype&) = delete;
  Datatype& operator=(const Datatype&) = delete;
  ~Datatype() { Release(); }

  int count() const { return count_; }
  MPI_Datatype type() const { return type_; }

 private:
  void Repeat(int64_t times, int64_t stride_bytes) {
    MPI_Datatype outer = MPI_DATATYPE_NULL;
    MPI_Type_create_hvector(static_cast<int>(times), count_, stride_bytes, type_, &outer);
    Release();
    type_ = outer;
    count_ = 1;
  }

  void Release() {
    if (type_ != MPI_BYTE) MPI_Type_free(&type_);
  }

  int count_ = 0;
  MPI_Datatype type_ = MPI_BYTE;
};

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
        roll_call_(comm, [this] { return LatePeers(); }) {
    if (std::ssize(host_.members) < size) set_hosts(host_.hosts);
  }
  ~MpiCommunicator() override {
    if (MpiWorld::Running()) MPI_Comm_free(&comm_);
  }

  bool has_rings() const override { return host_.rings.has_value(); }

 protected:
  void Transport(std::span<const Message> sends, std::span<const Message> receives) override {
    if (!MpiWorld::Running()) throw TransportError("the program has finalised MPI");
    CheckThread();
    requests_.clear();
    peers_.clear();
    if (host_.rings) host_.rings->Clear();
    for (const Message& message : receives) Post(message, /*sending=*/false, MPI_Irecv);
    for (const Message& message : sends) Post(message, /*sending=*/true, MPI_Isend);
    Wait();
  }

 private:
  // The chunks depend on the shape alone, so both sides cut alike, and MPI keeps their order.
  template <typename Start>
  void Post(const Message& message, bool sending, Start start) {
    const View& view = message.view;
    if (host_.rings && host_.hosts[message.peer] == host_.members.front()) {
      const auto member = std::ranges::lower_bound(host_.members, message.peer);
      host_.rings->Post(static_cast<int>(member - host_.members.begin()), view, sending);
      return;
    }
    ForEachSlab(view.window.shape, chunk_bytes_ / SizeOf(view.dtype), [&](const Box& slab) {
      const View chunk = Crop(view, slab);
      const Datatype type(chunk);
      peers_.push_back(message.peer);
      start(chunk.data(), type.count(), type.type(), message.peer, /*tag=*/0, comm_,
            &requests_.emplace_back());
    });
  }

  // Polls rather than blocks: that gives the time-out, and it gives the core away when ranks
  // outnumber cores, whichever way mpirun was started.
  void Wait() {
    const auto start = std::chrono::steady_clock::now();
    auto moved = start;
    auto told = start;
    std::vector<int> awaited;
    for (int done = requests_.empty() ? 1 : 0;;) {
      const bool advanced = host_.rings && host_.rings->Advance();
      if (done == 0)
        MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done,
                    MPI_STATUSES_IGNORE);
      if (done != 0 && (!host_.rings || host_.rings->done())) break;
      const auto now = std::chrono::steady_clock::now();
      if (now - told > std::chrono::seconds(1)) {
        told = now;
        const std::vector<int> before = std::exchange(awaited, LatePeers());
        if (awaited != before) TellOfWait(awaited);
      }
      if (timeout() > Seconds::zero() && now - start > timeout() && !roll_call_.Yields()) GiveUp();
      if (advanced) {
        moved = now;
      } else {
        Idle(now - moved, /*only_rings=*/done != 0);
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
    std::vector<int> late;
    for (size_t i = 0; i < requests_.size(); ++i) {
      int done = 0;
      MPI_Test(&requests_[i], &done, MPI_STATUS_IGNORE);
      if (done == 0) late.push_back(peers_[i]);
    }
    if (host_.rings) {
      for (const int member : host_.rings->LateMembers()) late.push_back(host_.members[member]);
    }
    return late;
  }

  MPI_Comm comm_;
  int64_t chunk_bytes_;
  MpiHost host_;
  RollCall roll_call_;
  std::vector<MPI_Request> requests_;
  std::vector<int> peers_;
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
