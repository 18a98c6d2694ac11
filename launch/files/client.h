// The side of a rank whose host may lack files that rank 0 has.
#pragma once

#include <functional>
#include <mutex>

#include "collectives/communicator.h"
#include "launch/files/cache.h"
#include "proto/files.pb.h"
#include "tensor/remote.h"

namespace partita {

// While it lives, this process reads the files that it lacks from rank 0. It asks for the digest of
// each piece first, and for its bytes only if the host's cache does not have them.
class FileClient final : public RemoteFiles {
 public:
  // Throws InputError if PARTITA_CACHE_SIZE is no size.
  explicit FileClient(Communicator& comm);
  ~FileClient() override { SetRemoteFiles(nullptr); }

  std::optional<FileFacts> Look(const std::string& path) override;
  void Read(const Source& source, const View& into) override;

  // Tells how far a load of many tensors has come. Without it, each tensor counts by itself.
  void set_progress(std::function<double()> progress) { progress_ = std::move(progress); }
  int64_t bytes_fetched() const { return bytes_fetched_; }

 private:
  Communicator& comm_;
  PieceCache cache_;
  std::mutex mutex_;
  std::function<double()> progress_;
  int64_t bytes_fetched_ = 0;
};

// A file on rank 0's disk, which appears there whole or not at all. Rank 0 must have a FileServer.
class FileOnRoot {
 public:
  FileOnRoot(Communicator& comm, const std::string& path);

  void Write(std::string_view bytes);
  void Commit();

 private:
  Communicator& comm_;
  pb::FileRequest request_;
};

}  // namespace partita
