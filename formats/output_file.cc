#include "formats/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "tensor/error.h"

namespace partita {
namespace {

namespace fs = std::filesystem;

std::string CannotWrite(const fs::path& path, int error = errno) {
  return fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(error));
}

}  // namespace

OutputFile::OutputFile(const fs::path& path) : path_(path) {
  CheckWritable(path);
  std::error_code error;
  if (!fs::is_other(path, error)) {
    fs::create_directories(fs::absolute(path).parent_path(), error);
    if (fs::exists(path, error)) path_ = fs::canonical(path);  // A link stays a link.
    temporary_ = path_;
    temporary_ += fmt::format(".{}.part", getpid());
    const int unnamed =
        open(fs::absolute(path_).parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    unnamed_ = unnamed >= 0;
    if (unnamed_) file_ = fdopen(unnamed, "wb");
  }
  if (!unnamed_) file_ = std::fopen((temporary_.empty() ? path : temporary_).c_str(), "wbe");
  if (file_ == nullptr) throw InputError("{}", CannotWrite(path));
}

OutputFile::~OutputFile() {
  if (file_ != nullptr) std::fclose(file_);
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void OutputFile::Write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size() ||
      std::fflush(file_) != 0) {
    throw std::runtime_error(CannotWrite(path_));
  }
}

void OutputFile::Sync() {
  if (!temporary_.empty() && fsync(fileno(file_)) != 0)
    throw std::runtime_error(CannotWrite(path_));
}

void OutputFile::Close() {
  if (file_ == nullptr) return;
  if (unnamed_) {
    unlink(temporary_.c_str());
    if (linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", fileno(file_)).c_str(), AT_FDCWD,
               temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      throw std::runtime_error(CannotWrite(path_));
  }
  if (std::fclose(std::exchange(file_, nullptr)) != 0) throw std::runtime_error(CannotWrite(path_));
}

void OutputFile::Commit() {
  Close();
  if (!temporary_.empty() && std::rename(temporary_.c_str(), path_.c_str()) != 0)
    throw std::runtime_error(CannotWrite(path_));
}

void WriteFile(const fs::path& path, std::string_view contents) {
  OutputFile file(path);
  file.Write(contents);
  file.Commit();
}

void CheckWritable(const fs::path& path) {
  std::error_code error;
  if (path.empty()) throw InputError("a path to write is empty");
  if (fs::is_directory(path, error)) throw InputError("{}", CannotWrite(path, EISDIR));
  fs::path existing = fs::absolute(path);
  if (!fs::exists(existing, error)) {
    while (!fs::exists(existing, error)) existing = existing.parent_path();
    if (!fs::is_directory(existing, error)) throw InputError("{}", CannotWrite(path, ENOTDIR));
  }
  if (access(existing.c_str(), W_OK) != 0) throw InputError("{}", CannotWrite(path));
}

void CheckWritable(const fs::path& path, const fs::path& kept) {
  std::error_code error;
  if (fs::equivalent(path, kept, error))
    throw InputError("{} is read, and would be lost; write to another file", path.string());
  CheckWritable(path);
}

}  // namespace partita
