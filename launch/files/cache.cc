#include "launch/files/cache.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <sstream>
#include <vector>

#include "formats/output_file.h"
#include "tensor/error.h"
#include "tensor/hash.h"
#include "tensor/shape.h"

namespace partita {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 32;

int64_t OnDisk(int64_t bytes) { return RoundUp(bytes, 4096); }

// One byte of the cache's ledger, locked against other processes. The first eight bytes of the
// ledger hold the size of all pieces.
class LedgerLock {
 public:
  LedgerLock(const fs::path& folder, int64_t byte)
      : descriptor_(open((folder / "ledger").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
    flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    if (descriptor_ >= 0) fcntl(descriptor_, F_OFD_SETLKW, &lock);
  }
  LedgerLock(const LedgerLock&) = delete;
  LedgerLock& operator=(const LedgerLock&) = delete;
  ~LedgerLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  std::optional<int64_t> Total() const {
    int64_t total = 0;
    return pread(descriptor_, &total, sizeof(total), 0) == sizeof(total) ? std::optional(total)
                                                                         : std::nullopt;
  }
  bool SetTotal(int64_t total) const {
    return pwrite(descriptor_, &total, sizeof(total), 0) == sizeof(total);
  }

 private:
  int descriptor_;
};

}  // namespace

std::string DigestOfBytes(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string PieceCache::Get(const std::string& digest,
                            const std::function<std::string()>& fetch) const {
  if (most_bytes_ == 0) return fetch();
  std::error_code ignored;
  if (fs::create_directories(folder_, ignored))
    fs::permissions(folder_, fs::perms::owner_all, ignored);
  const LedgerLock own_turn(folder_, 1 + static_cast<int64_t>(Hash(digest) >> 2));
  if (std::optional<std::string> found = Find(digest)) return *std::move(found);
  std::string bytes = fetch();
  if (OnDisk(std::ssize(bytes)) <= most_bytes_ && DigestOfBytes(bytes) == digest)
    Keep(digest, bytes);
  return bytes;
}

std::optional<std::string> PieceCache::Find(const std::string& digest) const {
  std::ostringstream contents;
  contents << std::ifstream(folder_ / digest, std::ios::binary).rdbuf();
  std::string bytes = std::move(contents).str();
  if (DigestOfBytes(bytes) != digest) return std::nullopt;
  std::error_code ignored;
  fs::last_write_time(folder_ / digest, fs::file_time_type::clock::now(), ignored);
  return bytes;
}

void PieceCache::Keep(const std::string& digest, const std::string& bytes) const {
  const LedgerLock ledger(folder_, 0);
  const int64_t room = most_bytes_ - OnDisk(std::ssize(bytes));
  int64_t total = ledger.Total().value_or(INT64_MAX);
  if (total > room) total = Shrink(room);
  try {
    if (ledger.SetTotal(total + OnDisk(std::ssize(bytes)))) WriteFile(folder_ / digest, bytes);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the run does not need it.
  }
}

// Returns what is left. If it has to remove any, it makes a tenth more room than is needed.
int64_t PieceCache::Shrink(int64_t room) const {
  std::vector<std::tuple<fs::file_time_type, int64_t, fs::path>> pieces;
  int64_t total = 0;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
    // The folder may hold other files too, and the unfinished pieces of processes that were killed.
    const std::string name = entry.path().filename();
    if (std::min(name.find_first_not_of("0123456789abcdef"), name.size()) != kDigestLength ||
        (name.size() > kDigestLength && !name.ends_with(".part")) ||
        !entry.is_regular_file(ignored))
      continue;
    const int64_t bytes = OnDisk(static_cast<int64_t>(entry.file_size(ignored)));
    pieces.emplace_back(entry.last_write_time(ignored), bytes, entry.path());
    total += bytes;
  }
  if (total <= room) return total;
  std::ranges::sort(pieces);
  for (const auto& [time, bytes, path] : pieces) {
    if (total > room / 10 * 9 && fs::remove(path, ignored)) total -= bytes;
  }
  return total;
}

}  // namespace partita
