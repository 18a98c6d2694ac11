#include "launch/mpirun/job_errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "collectives/communicator.h"
#include "launch/logs/logs.h"
#include "launch/mpirun/mpirun.h"

namespace partita {
namespace {

constexpr std::string_view kRule =
    "--------------------------------------------------------------------------";
constexpr std::array<std::string_view, 5> kNotices = {
    "Primary job  terminated normally", "mpirun noticed that process rank",
    "mpirun detected that one or more", "MPI_ABORT was invoked",
    "An MPI communication peer process has unexpectedly"};

}  // namespace

void JobErrors::Add(std::string_view bytes) {
  for (const char byte : bytes) {
    line_ += byte;
    if (byte == '\n') EndLine();
  }
  // A progress bar never ends its line.
  const auto may_be = [&](std::string_view start) {
    return start.starts_with(line_) || line_.starts_with(start);
  };
  if (!rule_.empty() || notice_ || dropping_ || may_be(kRule) || may_be(kErrorPrefix)) return;
  out_ << std::string_view(line_).substr(passed_) << std::flush;
  line_.resize(std::min(line_.size(), kRule.size()));
  passed_ = line_.size();
}

void JobErrors::EndLine() {
  const std::string line = std::exchange(line_, "");
  const size_t passed = std::exchange(passed_, 0);
  const bool is_rule = line.starts_with(kRule);
  // A rank that finds another host cut off ends its own host's daemon. mpirun's complaint about
  // that daemon would only mislead.
  const bool misses_daemon = reported_ && line.starts_with("ORTE ");
  if (!rule_.empty() && (misses_daemon || std::ranges::any_of(kNotices, [&](auto start) {
                           return line.starts_with(start);
                         }))) {
    rule_.clear();
    notice_.emplace();
    noticed_ = noticed_ || !line.starts_with(kNotices.back());
  }
  if (notice_) {
    *notice_ += line;
    if (is_rule) ReadNotice();
    return;
  }
  // An error may follow a progress bar on its line, and its own further lines are indented.
  const bool is_error = line.find(kErrorPrefix) != std::string::npos;
  if (muted_) return;
  if (!line.starts_with("  ")) dropping_ = ended_ && (only_first_ || is_error);
  reported_ = reported_ || is_error;
  if (is_error && !ended_) {
    settled_ = line.find(only_first_ ? Timeout::kWords : kJobEnds) != std::string::npos;
    ended_ = only_first_ || settled_;
  }
  if (dropping_) return;
  out_ << std::exchange(rule_, is_rule ? line : "") << (is_rule ? "" : line.substr(passed))
       << std::flush;
}

void JobErrors::ReadNotice() {
  const std::string notice = std::exchange(notice_, std::nullopt).value();
  const size_t name = std::min(notice.find("Process name:"), notice.size());
  std::array<char, 256> host{};
  int rank = 0;
  int number = 0;
  // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): mpirun has printed them as ints.
  if (std::sscanf(
          notice.c_str(),
          "mpirun noticed that process rank %d with PID %*d on node %255s exited on signal %d",
          &rank, host.data(), &number) == 3) {
    signalled_ = true;
    cause_ = fmt::format("rank {} on host {} died of signal {} ({}){}", rank, host.data(), number,
                         sigdescr_np(number) != nullptr ? sigdescr_np(number) : "unknown",
                         number == SIGKILL ? ", as when memory runs out" : "");
  } else if (std::sscanf(notice.c_str() + name, "Process name: [[%*d,%*d],%d] Exit code: %d", &rank,
                         &number) == 2) {
    cause_ = fmt::format("rank {} exited with status {}", rank, number);
  } else if (std::sscanf(notice.c_str(), "MPI_ABORT was invoked on rank %d", &rank) == 1) {
    cause_ = fmt::format("rank {} called MPI_Abort", rank);
  } else {
    return;
  }
  // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
  const std::string last = log_dir_.empty() ? "" : LastRecord(log_dir_, rank, started_);
  if (!last.empty()) *cause_ += "; its log ends with: " + last;
}

void JobErrors::Finish() {
  if (!dropping_) out_ << rule_ << line_.substr(passed_) << std::flush;
}

}  // namespace partita
