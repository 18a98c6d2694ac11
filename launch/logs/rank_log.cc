#include "launch/logs/rank_log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iostream>
#include <mutex>
#include <system_error>
#include <utility>

#include "formats/output_file.h"
#include "launch/logs/logs.h"
#include "tensor/error.h"
#include "tensor/text.h"

namespace partita {
namespace {

// spdlog's own file sink does not notice when flushing fails.
class LineSink : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit LineSink(const std::filesystem::path& path) : path_(path), file_(path) {
    if (!file_) throw InputError("{}", Failure());
  }
  LineSink(const LineSink&) = delete;
  LineSink& operator=(const LineSink&) = delete;
  ~LineSink() override { std::cerr << warning_; }

  std::string TakeWarning() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(warning_, "");
  }

 private:
  std::string Failure() const {
    return fmt::format("cannot write {}: {}", path_, std::generic_category().message(errno));
  }

  void sink_it_(const spdlog::details::log_msg& record) override {
    if (!file_) return;
    spdlog::memory_buf_t line;
    formatter_->format(record, line);
    file_ << Printable({line.data(), line.size() - 1}) << '\n' << std::flush;
    if (!file_) warning_ = fmt::format("partita: warning: {}; the log is incomplete\n", Failure());
  }

  void flush_() override {}

  std::string path_;
  std::ofstream file_;
  std::string warning_;
};

}  // namespace

RankLog OpenRankLog(const std::filesystem::path& folder, const std::string& level, int rank,
                    int ranks) {
  if (std::ranges::count(kLogLevels, level) == 0) {
    throw InputError("the log level \"{}\" is none of {}", level, fmt::join(kLogLevels, ", "));
  }
  CheckWritable(folder / LogName(rank));
  std::error_code unmade;  // Opening the file then fails, and says why.
  std::filesystem::create_directories(folder, unmade);
  const auto sink = std::make_shared<LineSink>(folder / LogName(rank));
  auto logger = std::make_shared<spdlog::logger>("partita", sink);
  logger->set_pattern(fmt::format("%Y-%m-%dT%H:%M:%S.%fZ rank {} %l: %v", rank),
                      spdlog::pattern_time_type::utc);
  logger->set_level(spdlog::level::from_str(level));
  // The other logs of an earlier, larger job would be merged with this one's.
  if (rank == 0) {
    for (const auto& [other, path] : LogsIn(folder)) {
      if (other >= ranks) std::filesystem::remove(path);
    }
  }
  return {logger, [sink] { return sink->TakeWarning(); }};
}

}  // namespace partita
