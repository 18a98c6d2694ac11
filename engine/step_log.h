// What a rank writes to its log about a plan and its steps.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "proto/plan.pb.h"
#include "proto/shard.h"

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming)
}

namespace partita {

// With no logger, it costs a branch for each step.
class StepLog {
 public:
  StepLog(std::shared_ptr<spdlog::logger> logger, const pb::Plan& plan,
          const std::vector<Shard>& shards, int rank, int first_rank);

  // Each operator's coordinates, groups and shards.
  void Layouts() const;

  void EnterCollective(const pb::Step& step);
  void LeaveCollective(const pb::Step& step, int64_t bytes, double seconds) const;

  bool wants_values() const;
  void Values(const pb::Step& step, int tensor, const View& view) const;

 private:
  std::string GroupText(const Axes& axes) const;
  std::string ShardText(int tensor) const;
  std::string CollectiveText(const pb::Step& step) const;

  std::shared_ptr<spdlog::logger> logger_;
  const pb::Plan& plan_;
  const std::vector<Shard>& shards_;
  int rank_;
  int first_rank_;  // That of the job at which the plan's ranks begin.
  int64_t sequence_ = 0;
};

}  // namespace partita
