// The pieces of files that a host has received, kept on its disk by their content.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace partita {

// XXH3's 128 bits, as the name of a file.
std::string DigestOfBytes(std::string_view bytes);

// A folder with a file for each piece, named by its digest. Processes may share it. Where the disk
// is full or cannot be written, pieces are simply not kept.
class PieceCache {
 public:
  // When the pieces take more than `most_bytes`, those that were used longest ago are removed.
  PieceCache(std::filesystem::path folder, int64_t most_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // The piece, if it is there and undamaged, and else what `fetch` returns. Of several processes
  // that want the same piece, one fetches it and the others wait.
  std::string Get(const std::string& digest, const std::function<std::string()>& fetch) const;

 private:
  std::optional<std::string> Find(const std::string& digest) const;
  void Keep(const std::string& digest, const std::string& bytes) const;
  int64_t Shrink(int64_t room) const;

  std::filesystem::path folder_;
  int64_t most_bytes_;
};

}  // namespace partita
