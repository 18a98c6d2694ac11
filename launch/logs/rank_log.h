// The log file that one rank writes.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace partita {

struct RankLog {
  std::shared_ptr<spdlog::logger> logger;
  // Once a line has been lost, as on a full disk, this returns a warning that says so, one time.
  // If nobody has asked by the time the log is closed, the log prints the warning itself.
  std::function<std::string()> take_warning;
};

// Starts `folder`/rank-R.log anew. Each record is one line. It is written at once, since a rank may
// be ended at any time, and begins with the time in UTC, so that lines of all hosts sort as text.
RankLog OpenRankLog(const std::filesystem::path& folder, const std::string& level, int rank,
                    int ranks);

}  // namespace partita
