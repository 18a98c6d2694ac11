// Rank 0's side of the files that other hosts lack.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "collectives/communicator.h"
#include "formats/output_file.h"
#include "proto/files.pb.h"

namespace partita {

// While it lives, rank 0 answers requests for files whenever it waits for other ranks.
class FileServer {
 public:
  explicit FileServer(Communicator& comm);
  FileServer(const FileServer&) = delete;
  FileServer& operator=(const FileServer&) = delete;
  ~FileServer();

  // Ends the progress bar, if one is shown.
  void EndProgress();
  // Drops the files that other ranks have begun to write and not committed.
  void DropUnfinished() { unfinished_.clear(); }

 private:
  void Answer(int rank, const pb::FileRequest& request, pb::FileReply& reply);
  void Read(int rank, const pb::FileRequest& request, pb::FileReply& reply);
  void ShowProgress(double fraction, char ending) const;

  Communicator& comm_;
  // The piece whose digest was last asked for, which is likely to be asked for next.
  std::string last_piece_;
  std::string last_bytes_;
  std::map<int, std::unique_ptr<OutputFile>> unfinished_;  // By rank.
  std::map<int, double> progress_;                         // Likewise.
  int64_t sent_ = 0;
  std::chrono::steady_clock::time_point shown_at_;
};

}  // namespace partita
