#include "collectives/mpi/shared_segment.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <random>

namespace partita {

SegmentName::SegmentName(int64_t bytes, int64_t spare_bytes) {
  const std::string name = fmt::format("/partita-{}-{:x}", getpid(), std::random_device()());
  const int file = shm_open(name.c_str(), O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (file < 0) return;
  struct statvfs space = {};
  if (fstatvfs(file, &space) == 0 &&
      space.f_bavail * space.f_frsize >= static_cast<uint64_t>(bytes + spare_bytes) &&
      ftruncate(file, bytes) == 0) {
    name_ = name;
  } else {
    shm_unlink(name.c_str());
  }
  close(file);
}

SegmentName::~SegmentName() {
  if (!name_.empty()) shm_unlink(name_.c_str());
}

Buffer MapSegment(const std::string& name, int64_t bytes, int64_t own_offset, int64_t own_bytes) {
  const int file = name.empty() ? -1 : shm_open(name.c_str(), O_RDWR, 0);
  if (file < 0) return nullptr;
  void* memory = posix_fallocate(file, own_offset, own_bytes) == 0
                     ? mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  close(file);
  if (memory == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(memory), [bytes](std::byte* data) { munmap(data, bytes); }};
}

}  // namespace partita
