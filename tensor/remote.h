// Files that this host lacks, and that another process reads for it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor/source.h"

namespace partita {

struct FileFacts {
  bool is_folder = false;
  int64_t size = 0;
  std::string stamp;               // As in InputFile.
  uint64_t fingerprint = 0;        // As in hash.h.
  std::vector<std::string> names;  // Of what a folder holds.
};

// Threads may use it at once. It throws InputError for what the other process cannot read.
class RemoteFiles {
 public:
  RemoteFiles() = default;
  RemoteFiles(const RemoteFiles&) = delete;
  RemoteFiles& operator=(const RemoteFiles&) = delete;
  virtual ~RemoteFiles() = default;

  // Nothing if the other process has no such file either.
  virtual std::optional<FileFacts> Look(const std::string& path) = 0;
  // Fills `into`, which has the shape of the source's window.
  virtual void Read(const Source& source, const View& into) = 0;
};

// From now on, a file that is to be read and is not there is looked for in `remote`. Null ends
// that.
void SetRemoteFiles(RemoteFiles* remote);
// Null if the file is there, or if there is nowhere else to look.
RemoteFiles* RemoteFor(const std::string& path);

// These three look in both places.
bool PathExists(const std::string& path);
bool IsFolder(const std::string& path);
std::vector<std::string> NamesIn(const std::string& folder);

}  // namespace partita
