#include "collectives/mpi/requests.h"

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

}  // namespace

void Requests::Post(MPI_Comm comm, const Message& message, bool sending, int tag,
                    int64_t chunk_bytes) {
  const View& view = message.view;
  ForEachSlab(view.window.shape, chunk_bytes / SizeOf(view.dtype), [&](const Box& slab) {
    const View chunk = Crop(view, slab);
    const Datatype type(chunk);
    peers_.push_back(message.peer);
    MPI_Request* request = &requests_.emplace_back();
    if (sending) {
      MPI_Isend(chunk.data(), type.count(), type.type(), message.peer, tag, comm, request);
    } else {
      MPI_Irecv(chunk.data(), type.count(), type.type(), message.peer, tag, comm, request);
    }
  });
}

bool Requests::Test() {
  if (requests_.empty()) return true;
  int done = 0;
  MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
  if (done == 0) return false;
  requests_.clear();
  peers_.clear();
  return true;
}

std::vector<int> Requests::LatePeers() {
  std::vector<int> late;
  for (size_t i = 0; i < requests_.size(); ++i) {
    int done = 0;
    MPI_Test(&requests_[i], &done, MPI_STATUS_IGNORE);
    if (done == 0) late.push_back(peers_[i]);
  }
  return late;
}

}  // namespace partita
