// Turns what a failing job prints into one message.
#pragma once

#include <filesystem>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <utility>

namespace partita {

// Passes on a job's standard error as it comes, with two exceptions. It drops Partita's errors
// after the one that ends the job. And it keeps back mpirun's notices of the failure, from which it
// learns which rank was lost.
class JobErrors {
 public:
  // With `only_first`, every error ends the job, and nothing at all is passed on after it.
  JobErrors(std::ostream& out, std::string log_dir, bool only_first)
      : out_(out), log_dir_(std::move(log_dir)), only_first_(only_first) {}

  void Add(std::string_view bytes);
  // Nothing more is passed on.
  void Mute() { muted_ = dropping_ = true; }
  void Finish();

  // Whether a rank has said that the job ends, and why.
  bool ended() const { return ended_; }
  bool failing() const { return noticed_ || ended_; }
  // Whether the job's message and status are known, whatever mpirun has yet to say.
  bool settled() const { return settled_; }
  // Whether a rank has printed an error that explains the failure. If a rank died of a signal, an
  // earlier error that the job survived does not explain that.
  bool explained() const { return ended_ || (reported_ && !signalled_); }
  // What mpirun has said of a rank's end.
  const std::optional<std::string>& cause() const { return cause_; }
  bool silent() const { return silent_; }  // Nothing at all has been written.

 private:
  void EndLine();
  void ReadNotice();

  std::ostream& out_;
  std::string log_dir_;
  bool only_first_;
  std::string line_;
  size_t passed_ = 0;  // The start of the line that has been passed on.
  std::string rule_;   // A line of dashes, held until the next shows whether a notice begins.
  std::optional<std::string> notice_;
  std::optional<std::string> cause_;
  std::filesystem::file_time_type started_ = std::filesystem::file_time_type::clock::now();
  bool noticed_ = false;
  bool signalled_ = false;
  bool ended_ = false;
  bool settled_ = false;
  bool reported_ = false;
  bool dropping_ = false;
  bool muted_ = false;
  bool silent_ = true;
};

}  // namespace partita
