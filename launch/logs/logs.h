// The ranks' log files: their names and records, and reading many as one.
#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

namespace partita {

inline constexpr std::array<std::string_view, 4> kLogLevels = {"debug", "info", "warning", "error"};

std::string LogName(int64_t rank);  // "rank-3.log"
std::multimap<int64_t, std::filesystem::path> LogsIn(const std::filesystem::path& folder);

// What a rank logs when it has waited long for these ranks or, with none, when it goes on.
std::string WaitRecord(const std::vector<int>& ranks);

// What a rank last logged, other than errors and waits, without its time. Empty if it has logged
// nothing `since` then.
std::string LastRecord(const std::filesystem::path& folder, int rank,
                       std::filesystem::file_time_type since);

// Prints the logs in `folders` in time order: those of `ranks`, or all if there are none. If logs
// end in waits, it then says who was waiting for whom.
void MergeLogs(const std::vector<std::string>& folders, const std::vector<int>& ranks,
               std::ostream& out);

}  // namespace partita
