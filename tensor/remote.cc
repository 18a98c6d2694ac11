#include "tensor/remote.h"

#include <unistd.h>

#include <atomic>
#include <filesystem>

namespace partita {
namespace {

std::atomic<RemoteFiles*> remote_files = nullptr;

}  // namespace

void SetRemoteFiles(RemoteFiles* remote) { remote_files = remote; }

RemoteFiles* RemoteFor(const std::string& path) {
  RemoteFiles* remote = remote_files;
  return remote != nullptr && access(path.c_str(), F_OK) != 0 ? remote : nullptr;
}

bool PathExists(const std::string& path) {
  RemoteFiles* remote = RemoteFor(path);
  return remote != nullptr ? remote->Look(path).has_value() : access(path.c_str(), F_OK) == 0;
}

bool IsFolder(const std::string& path) {
  RemoteFiles* remote = RemoteFor(path);
  std::error_code unreadable;
  return remote != nullptr ? remote->Look(path).value_or(FileFacts()).is_folder
                           : std::filesystem::is_directory(path, unreadable);
}

std::vector<std::string> NamesIn(const std::string& folder) {
  if (RemoteFiles* remote = RemoteFor(folder))
    return remote->Look(folder).value_or(FileFacts()).names;
  std::vector<std::string> names;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder))
    names.push_back(path.filename());
  return names;
}

}  // namespace partita
