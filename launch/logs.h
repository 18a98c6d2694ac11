// The ranks' log files: writing one, and reading many as one.
#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace partita {

inline constexpr std::array<std::string_view, 4> kLogLevels = {"debug", "info", "warning", "error"};

// Starts `folder`/rank-R.log anew. Each line is flushed, since a rank may be ended at any time, and
// begins with the time in UTC, so that lines of different hosts sort as text.
std::shared_ptr<spdlog::logger> OpenRankLog(const std::filesystem::path& folder,
                                            const std::string& level, int rank, int ranks);

// Prints the logs in `folders` in time order: those of `ranks`, or all if there are none.
void MergeLogs(const std::vector<std::string>& folders, const std::vector<int>& ranks,
               std::ostream& out);

}  // namespace partita
