#include "tensor/file.h"

#include <fcntl.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include <cerrno>
#include <system_error>
#include <utility>

#include "tensor/error.h"
#include "tensor/remote.h"

namespace partita {
namespace {

InputError CannotRead(const std::string& path) {
  return InputError("cannot read {}: {}", path, std::generic_category().message(errno));
}

// What a clone has in the place of a large file that has not been fetched.
bool IsLfsPointer(int descriptor, int64_t size) {
  constexpr int64_t kLargestPointer = 1024;
  constexpr std::string_view kStart = "version https://git-lfs.github.com/spec/";
  std::string start(kStart.size(), '\0');
  return size < kLargestPointer && pread(descriptor, start.data(), start.size(), 0) > 0 &&
         start == kStart;
}

}  // namespace

// O_NONBLOCK lets a named pipe be refused rather than waited for.
InputFile::InputFile(std::string path) : path_(std::move(path)) {
  RemoteFiles* remote = RemoteFor(path_);
  if (const std::optional<FileFacts> facts =
          remote != nullptr ? remote->Look(path_) : std::nullopt) {
    if (facts->is_folder) throw InputError("cannot read {}: it is not a regular file", path_);
    size_ = facts->size;
    stamp_ = facts->stamp;
    return;
  }
  descriptor_ = open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) throw CannotRead(path_);
  struct stat status{};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw InputError("cannot read {}: it is not a regular file", path_);
  }
  size_ = status.st_size;
  stamp_ = fmt::format("{} {} {}.{} ", status.st_ino, size_, status.st_mtim.tv_sec,
                       status.st_mtim.tv_nsec);
  if (IsLfsPointer(descriptor_, size_)) {
    close(descriptor_);
    throw InputError("{} is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`",
                     path_);
  }
}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void InputFile::Read(int64_t position, void* into, int64_t bytes) const {
  if (descriptor_ < 0) {
    ReadBox(InFile({DType::kUInt8, {bytes}}, path_, position), WholeBox({bytes}),
            BytesView(into, bytes));
    return;
  }
  for (int64_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(into) + done, bytes - done, position + done);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw CannotRead(path_);
    if (got == 0) {
      throw InputError("{} is truncated: it has {} bytes but needs at least {}", path_, size_,
                       position + bytes);
    }
    done += got;
  }
}

std::string InputFile::Read(int64_t position, int64_t bytes) const {
  std::string contents(bytes, '\0');
  Read(position, contents.data(), bytes);
  return contents;
}

void CheckUnchanged(const std::string& path, const std::string& stamp) {
  if (InputFile(path).stamp() == stamp) return;
  throw InputError(
      "{} has changed since it was opened, and is read only when needed; open it again", path);
}

bool HasExtension(const std::string& path, const char* extension) {
  return strcasecmp(std::filesystem::path(path).extension().c_str(), extension) == 0;
}

std::string ReadText(const std::string& path) {
  constexpr int64_t kMaxTextBytes = int64_t{1} << 30;
  const InputFile file(path);
  if (file.size() > kMaxTextBytes) throw InputError("{} is past the limit of 1 GiB of text", path);
  std::string text = file.Read(0, file.size());
  if (text.find('\0') != std::string::npos) throw InputError("{} is not UTF-8 text", path);
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

}  // namespace partita
