#include "launch/command/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "collectives/control.h"
#include "planner/show/text.h"
#include "proto/codec.h"
#include "proto/json.h"

namespace partita {
namespace {

constexpr int64_t kMostTracedSteps = 500'000;

// "MatMul+Add+Relu" or "all_reduce", for a step that works.
std::string KindOfStep(const pb::Plan& plan, int index) {
  const pb::Step& step = plan.steps(index);
  if (step.kind() == pb::Step::transfer)
    return pb::Transfer::Kind_Name(plan.transfers(step.index()).kind());
  if (step.kind() == pb::Step::copy) return "copy";
  const auto [first, last] = StepsRunWith(plan, index);
  std::vector<std::string> types;
  for (int s = first; s <= last; ++s) {
    if (plan.steps(s).kind() == pb::Step::kernel)
      types.push_back(plan.ops(plan.steps(s).index()).type());
  }
  return fmt::format("{}", fmt::join(types, "+"));
}

pb::Trace::Event& AddEvent(pb::Trace& trace, const std::string& name, const char* phase, int rank) {
  pb::Trace::Event& event = *trace.add_traceevents();
  event.set_name(name);
  event.set_ph(phase);
  event.set_pid(rank + 1);  // Perfetto keeps 0 for the kernel.
  event.set_tid(rank + 1);
  return event;
}

}  // namespace

Timeline::Timeline(Communicator& comm, Executor& executor, int runs, bool traced)
    : comm_(comm), executor_(executor), runs_(runs) {
  const int64_t steps = executor.plan().steps_size();
  const int64_t fitting = std::max<int64_t>(kMostTracedSteps / ((steps + 1) * comm.size()), 1);
  traced_runs_ = traced ? static_cast<int>(std::min<int64_t>(fitting, runs)) : 0;
  own_.set_host(HostName());
  own_.mutable_totals()->Resize(static_cast<int>(steps), 0);
  own_.mutable_marks()->Reserve(static_cast<int>(traced_runs_ * (steps + 1)));
  Barrier(comm);
  origin_ = std::chrono::steady_clock::now();
}

std::vector<ShardedTensor> Timeline::Run(std::span<const ShardedTensor> inputs) {
  const bool traced = finished_ >= runs_ - traced_runs_;
  const auto now = [&] {
    return Communicator::Seconds(std::chrono::steady_clock::now() - origin_).count();
  };
  double before = now();
  if (traced) own_.add_marks(before);
  std::vector<ShardedTensor> outputs = executor_.Run(inputs, [&](int step) {
    const double after = executor_.Works(step) ? now() : before;
    if (traced) own_.add_marks(after);
    if (finished_ > 0) own_.set_totals(step, own_.totals(step) + after - before);
    before = after;
  });
  ++finished_;
  return outputs;
}

void Timeline::Gather() {
  for (const std::string& bytes : GatherToRoot(comm_, own_.SerializeAsString()))
    ranks_.emplace_back().ParseFromString(bytes);
}

std::string Timeline::Summary() const {
  constexpr size_t kShown = 8;
  struct Share {
    double seconds = 0;
    int steps = 0;
    std::string kind;
  };
  std::map<std::string, Share> kinds;
  double total = 0;
  for (int s = 0; s < own_.totals_size(); ++s) {
    if (!executor_.Works(s)) continue;
    double seconds = 0;
    for (const pb::RankTimes& rank : ranks_) seconds += rank.totals(s) / (runs_ - 1) / comm_.size();
    std::string kind = KindOfStep(executor_.plan(), s);
    if (executor_.plan().steps(s).kind() == pb::Step::transfer) kind += ", with its wait for peers";
    kinds[kind] = {kinds[kind].seconds + seconds, kinds[kind].steps + 1, kind};
    total += seconds;
  }
  if (total == 0) return "";
  std::vector<Share> shares;
  for (const auto& [kind, share] : kinds) shares.push_back(share);
  std::ranges::stable_sort(shares, std::greater(), &Share::seconds);
  for (; shares.size() > kShown; shares.pop_back()) {
    Share& rest = shares[shares.size() - 2];
    rest = {rest.seconds + shares.back().seconds, rest.steps + shares.back().steps, "others"};
  }
  std::vector<std::vector<std::string>> rows;
  for (const Share& share : shares) {
    rows.push_back({"", fmt::format("{:3.0f}%", 100 * share.seconds / total),
                    FormatSeconds(share.seconds), Counted(share.steps, "step"), share.kind});
  }
  return "where a rank's time went, after the first run:\n" + FormatTable(rows);
}

std::string Timeline::TraceJson() const {
  const pb::Plan& plan = executor_.plan();
  pb::Trace trace;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    (*AddEvent(trace, "process_name", "M", rank).mutable_args())["name"] =
        fmt::format("rank {} on {}", rank, ranks_[rank].host());
    const double* marks = ranks_[rank].marks().data();
    for (int run = runs_ - traced_runs_; run < runs_; ++run, marks += plan.steps_size() + 1) {
      for (int s = 0; s < plan.steps_size(); ++s) {
        if (!executor_.Works(s)) continue;
        pb::Trace::Event& event = AddEvent(trace, KindOfStep(plan, s), "X", rank);
        event.set_cat(pb::Step::Kind_Name(plan.steps(s).kind()));
        // In whole nanoseconds, or rounding would let a step overlap the next.
        const double start = std::floor(marks[s] * 1e9);
        event.set_ts(start / 1e3);
        event.set_dur(std::max(std::floor(marks[s + 1] * 1e9) - start - 1, 0.0) / 1e3);
        (*event.mutable_args())["step"] = Describe(plan, plan.steps(s));
        (*event.mutable_args())["run"] = std::to_string(run + 1);
      }
    }
  }
  return ToCompactJson(trace) + '\n';
}

}  // namespace partita
