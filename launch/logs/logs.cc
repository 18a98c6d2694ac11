#include "launch/logs/logs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <system_error>

#include "collectives/communicator.h"
#include "tensor/error.h"

namespace partita {
namespace {

namespace fs = std::filesystem;

constexpr size_t kTimeLength = std::string_view("2000-01-01T00:00:00.000000Z").size();

constexpr std::string_view kWaiting = "waiting for the ranks";
constexpr std::string_view kGoingOn = "done waiting";

bool HasLevel(std::string_view record, std::string_view level) {
  const size_t colon = record.find(": ");
  return colon != std::string_view::npos && record.substr(0, colon).ends_with(level);
}

struct LogEnd {
  std::string record;
  std::vector<int> awaited;
};

// As of the time `until`.
LogEnd EndOfLog(const fs::path& path, const std::string& until = "9") {
  LogEnd end;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!HasLevel(line, "info") || line > until) continue;
    const std::string text = line.substr(line.find(": ") + 2);
    end.awaited.clear();
    if (text.starts_with(kWaiting)) {
      std::istringstream numbers(text.substr(kWaiting.size()));
      for (int rank = 0; numbers >> rank;) end.awaited.push_back(rank);
    } else if (text != kGoingOn) {
      end.record = text;
    }
  }
  return end;
}

void PrintWaits(const std::multimap<int64_t, fs::path>& logs, const std::string& until,
                std::ostream& out) {
  std::map<int, LogEnd> ends;
  std::map<std::string, std::vector<int>> waiting;  // The ranks that wait alike.
  std::set<int> awaited;
  for (const auto& [number, path] : logs) {
    const int rank = static_cast<int>(number);
    const LogEnd& end = ends[rank] = EndOfLog(path, until);
    if (end.awaited.empty()) continue;
    waiting[fmt::format("{}, after: {}", RanksText(end.awaited), end.record)].push_back(rank);
    awaited.insert(end.awaited.begin(), end.awaited.end());
  }
  if (!waiting.empty()) out << "\nWhere the logs end:\n";
  for (const auto& [wait, ranks] : waiting)
    out << fmt::format("{} waited for {}\n", RanksText(ranks), wait);
  for (const int rank : awaited) {
    if (!ends.contains(rank)) {
      out << fmt::format("rank {} has no log here\n", rank);
    } else if (ends[rank].awaited.empty()) {
      out << fmt::format("rank {} held up the others, after: {}\n", rank, ends[rank].record);
    }
  }
}

}  // namespace

std::string LogName(int64_t rank) { return fmt::format("rank-{}.log", rank); }

std::multimap<int64_t, fs::path> LogsIn(const fs::path& folder) {
  std::multimap<int64_t, fs::path> logs;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const int64_t rank = std::strtol(name.substr(name.find('-') + 1).c_str(), nullptr, 10);
    if (name == LogName(rank)) logs.emplace(rank, entry.path());
  }
  if (error) throw InputError("cannot read {}: {}", folder.string(), error.message());
  return logs;
}

std::string WaitRecord(const std::vector<int>& ranks) {
  return ranks.empty()
             ? std::string(kGoingOn)
             : fmt::format("{} {}", kWaiting, fmt::join(std::set(ranks.begin(), ranks.end()), " "));
}

std::string LastRecord(const fs::path& folder, int rank, fs::file_time_type since) {
  const fs::path path = folder / LogName(rank);
  std::error_code missing;  // Which makes the time the earliest that there is.
  return fs::last_write_time(path, missing) < since ? "" : EndOfLog(path).record;
}

void MergeLogs(const std::vector<std::string>& folders, const std::vector<int>& ranks,
               std::ostream& out) {
  std::multimap<int64_t, fs::path> logs;
  for (const std::string& folder : folders) logs.merge(LogsIn(folder));
  if (logs.empty()) throw InputError("there is no rank-R.log in {}", fmt::join(folders, ", "));
  for (const int rank : ranks) {
    if (!logs.contains(rank)) {
      throw InputError("there is no {} in {}", LogName(rank), fmt::join(folders, ", "));
    }
  }
  std::vector<std::string> records;
  for (const auto& [rank, path] : logs) {
    if (!ranks.empty() && std::ranges::count(ranks, rank) == 0) continue;
    std::ifstream file(path);
    const size_t first = records.size();
    for (std::string line; std::getline(file, line);) {
      const bool stamped = line.size() > kTimeLength && line[kTimeLength - 1] == 'Z';
      if (stamped || records.size() == first) records.emplace_back();
      records.back() += line + '\n';
    }
  }
  std::ranges::stable_sort(records, {}, [](const std::string& record) {
    return std::string_view(record).substr(0, kTimeLength);
  });
  for (const std::string& record : records) out << record;
  // Before mpirun ends a stopped rank it wakes it, so what follows the first error misleads.
  const auto error =
      std::ranges::find_if(records, [](const std::string& r) { return HasLevel(r, "error"); });
  if (ranks.empty()) PrintWaits(logs, error == records.end() ? "9" : *error, out);
}

}  // namespace partita
