#include "launch/mpirun/job_errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <regex>

#include "collectives/communicator.h"
#include "launch/logs/logs.h"
#include "launch/mpirun/mpirun.h"

namespace partita {
namespace {

constexpr std::string_view kRule =
    "--------------------------------------------------------------------------";
// What the first line of a notice says, after the name of the program, which is "mpirun" in Open
// MPI 4 and "prterun" in 5.
constexpr std::array<std::string_view, 5> kNotices = {
    "Primary job  terminated normally", " noticed that process rank", " detected that one or more",
    "MPI_ABORT was invoked", "An MPI communication peer process has unexpectedly"};

bool Has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

}  // namespace

void JobErrors::Add(std::string_view bytes) {
  silent_ = false;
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
  const bool misses_daemon = reported_ && (line.starts_with("ORTE ") || line.starts_with("PRTE "));
  if (!rule_.empty() && (misses_daemon || std::ranges::any_of(kNotices, [&](auto words) {
                           return Has(line, words);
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
  // The versions break their lines in different places, and name processes differently.
  const std::regex killed(
      R"(process rank (\d{1,9}) with PID \d+ on node (\S+)\s+exited\s+on\s+signal\s+(\d{1,9}))");
  const std::regex exited(R"(Process name: \[\S*,(\d{1,9})\]\s+Exit code:\s+(\d+))");
  const std::regex aborted(R"(MPI_ABORT was invoked on rank (\d{1,9}))");
  std::smatch found;
  if (std::regex_search(notice, found, killed)) {
    const int number = std::stoi(found[3]);
    signalled_ = true;
    cause_ = fmt::format("rank {} on host {} died of signal {} ({}){}", found.str(1), found.str(2),
                         number, sigdescr_np(number) != nullptr ? sigdescr_np(number) : "unknown",
                         number == SIGKILL ? ", as when memory runs out" : "");
  } else if (std::regex_search(notice, found, exited)) {
    cause_ = fmt::format("rank {} exited with status {}", found.str(1), found.str(2));
  } else if (std::regex_search(notice, found, aborted)) {
    cause_ = fmt::format("rank {} called MPI_Abort", found.str(1));
  } else {
    return;
  }
  const int rank = std::stoi(found[1]);
  const std::string last = log_dir_.empty() ? "" : LastRecord(log_dir_, rank, started_);
  if (!last.empty()) *cause_ += "; its log ends with: " + last;
}

void JobErrors::Finish() {
  if (!dropping_) out_ << rule_ << line_.substr(passed_) << std::flush;
}

}  // namespace partita
