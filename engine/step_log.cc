#include "engine/step_log.h"

#include <fmt/format.h>
#include <spdlog/logger.h>

#include <utility>

#include "engine/statistics.h"
#include "proto/codec.h"

namespace partita {

StepLog::StepLog(std::shared_ptr<spdlog::logger> logger, const pb::Plan& plan,
                 const std::vector<Shard>& shards, int rank, int first_rank)
    : logger_(std::move(logger)),
      plan_(plan),
      shards_(shards),
      rank_(rank),
      first_rank_(first_rank) {}

std::string StepLog::GroupText(const Axes& axes) const {
  std::vector<int> members = GroupOf(axes, rank_);
  for (int& member : members) member += first_rank_;
  return fmt::format("[{}]", fmt::join(members, ","));
}

std::string StepLog::ShardText(int tensor) const {
  const Shard& shard = shards_[tensor];
  return fmt::format("\"{}\" {} shard shape {} offset {}", plan_.tensors(tensor).name(),
                     ToString(shard.type), ToString(shard.box.shape), ToString(shard.box.offset));
}

std::string StepLog::CollectiveText(const pb::Step& step) const {
  if (step.kind() == pb::Step::kernel) {
    const pb::Exchange& exchange = plan_.ops(step.index()).exchange();
    return fmt::format("{} {} (at most {} bytes for each rank on average, and {} kept), group {}",
                       Describe(plan_, step),
                       WorksByOwner(plan_.ops(step.index())) ? "by owner" : "with an exchange",
                       exchange.most_bytes() / plan_.ranks(), exchange.memory_bytes(),
                       GroupText(AxesOf(exchange.group_axes())));
  }
  return fmt::format("{}, group {}", Describe(plan_, step),
                     GroupText(AxesOf(plan_.transfers(step.index()).group_axes())));
}

void StepLog::Layouts() const {
  if (!logger_) return;
  for (const pb::Step& step : plan_.steps()) {
    if (step.kind() != pb::Step::kernel && step.kind() != pb::Step::view) continue;
    const Axes matrix = DeviceMatrixOf(plan_.ops(step.index()));
    Shape sizes;
    Shape coordinates;
    std::string groups;
    for (const Axis& axis : matrix) {
      if (axis.size > 1) groups += fmt::format("axis {} {}, ", sizes.size(), GroupText({axis}));
      sizes.push_back(axis.size);
      coordinates.push_back(axis.CoordinateOf(rank_));
    }
    const Axes repeats = Complement(matrix, plan_.ranks());
    const std::string name = Describe(plan_, step);
    logger_->info("{}: device matrix {} x {} repeats, coordinates {}, groups: {}repeats {}", name,
                  ToString(sizes), CountOf(repeats), ToString(coordinates), groups,
                  GroupText(repeats));
    for (const int input : step.inputs()) logger_->info("{}: input {}", name, ShardText(input));
    for (const int output : step.outputs()) logger_->info("{}: output {}", name, ShardText(output));
  }
}

void StepLog::EnterCollective(const pb::Step& step) {
  ++sequence_;
  if (logger_) logger_->info("collective #{} enter: {}", sequence_, CollectiveText(step));
}

void StepLog::LeaveCollective(const pb::Step& step, int64_t bytes, double seconds) const {
  if (!logger_) return;
  logger_->info("collective #{} exit: {}, received {} bytes in {:.3f} ms", sequence_,
                CollectiveText(step), bytes, seconds * 1e3);
}

bool StepLog::wants_values() const { return logger_ && logger_->should_log(spdlog::level::debug); }

void StepLog::Values(const pb::Step& step, int tensor, const View& view) const {
  Statistics statistics;
  statistics.Add(view);
  logger_->debug("{}: {}: {}", Describe(plan_, step), ShardText(tensor), ToString(statistics));
}

}  // namespace partita
