#include "launch/runtime/timeline.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "collectives/control.h"
#include "engine/pipeline/pipeline_runner.h"
#include "planner/show/text.h"
#include "proto/codec.h"
#include "proto/json.h"
#include "proto/pipeline.h"

namespace partita {
namespace {

constexpr int64_t kMostTracedSteps = 500'000;

// "MatMul+Add+Relu" or "all_reduce"; nothing for a step that has nothing to run.
std::string KindOfStep(const pb::Plan& plan, int index) {
  const pb::Step& step = plan.steps(index);
  const auto [first, last] = StepsRunWith(plan, index);
  if (index != last || step.kind() == pb::Step::view || step.kind() == pb::Step::slice) return "";
  if (step.kind() == pb::Step::transfer)
    return pb::Transfer::Kind_Name(plan.transfers(step.index()).kind());
  if (step.kind() == pb::Step::copy) return "copy";
  if (IsMarker(step)) return plan.ops(step.index()).type();
  std::vector<std::string> types;
  for (int s = first; s <= last; ++s) {
    if (plan.steps(s).kind() == pb::Step::kernel)
      types.push_back(plan.ops(plan.steps(s).index()).type());
  }
  return fmt::format("{}", fmt::join(types, "+"));
}

std::string SourceOfStep(const pb::Plan& plan, const pb::Step& step) {
  const bool moves = step.kind() == pb::Step::transfer;
  const int op = moves ? plan.transfers(step.index()).op() : step.index();
  return op >= 0 && (moves || step.kind() == pb::Step::kernel) ? plan.ops(op).source() : "";
}

StepLabel LabelOf(const pb::Plan& plan, int index) {
  const pb::Step& step = plan.steps(index);
  return {step.kind(), KindOfStep(plan, index), Describe(plan, step), SourceOfStep(plan, step)};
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

std::shared_ptr<const StepLabels> LabelsOf(const pb::Plan& plan) {
  auto labels = std::make_shared<StepLabels>();
  for (int s = 0; s < plan.steps_size(); ++s) labels->push_back(LabelOf(plan, s));
  if (!plan.has_pipeline()) return labels;
  ForEachStepOf(plan, [&](const PipelineStep& step) {
    StepLabel label = {pb::Step::start, "idle", "waiting for other stages"};
    if (step.kind == PipelineStep::kWork) label = LabelOf(*step.plan, step.step);
    if (step.kind == PipelineStep::kSend)
      label = {pb::Step::transfer, "send", "handing results on"};
    label.team = TeamOfStage(plan, step.stage);
    label.stage = step.stage;
    label.micro_batch = step.call != nullptr ? step.call->micro_batch() : 0;
    labels->push_back(std::move(label));
  });
  return labels;
}

TimedRun RunTimed(Runner& executor, std::span<const ShardedTensor> inputs) {
  TimedRun run;
  const int64_t received = executor.bytes_received();
  std::vector<std::chrono::steady_clock::duration> times(executor.steps());
  run.marks.reserve(times.size() + 1);
  auto last = run.marks.emplace_back(std::chrono::steady_clock::now());
  run.outputs = executor.Run(inputs, [&](int step) {
    const auto now = std::chrono::steady_clock::now();
    times[step] += now - std::exchange(last, now);
  });
  for (const auto time : times) run.marks.push_back(run.marks.back() + time);
  run.bytes_received = executor.bytes_received() - received;
  return run;
}

Timeline::Timeline(Communicator& comm) : comm_(comm) {
  own_.set_host(HostName());
  Barrier(comm);
  origin_ = std::chrono::steady_clock::now();
}

int64_t Timeline::RoomFor(const StepLabels& labels) const {
  const int64_t room =
      ((kMostTracedSteps / comm_.size()) - own_.marks_size()) / (std::ssize(labels) + 1);
  return std::max<int64_t>(room, traced_.empty() ? 1 : 0);
}

void Timeline::Sum(const Labels& labels, const TimedRun& run) {
  const auto [first, added] = first_total_.try_emplace(labels, own_.totals_size());
  if (added) {
    summed_.push_back(labels);
    own_.mutable_totals()->Resize(own_.totals_size() + static_cast<int>(labels->size()), 0);
  }
  double* totals = own_.mutable_totals()->mutable_data() + first->second;
  for (size_t s = 0; s < labels->size(); ++s)
    totals[s] += Communicator::Seconds(run.marks[s + 1] - run.marks[s]).count();
  AddReceived(run.bytes_received);
}

void Timeline::Trace(const Labels& labels, const TimedRun& run, int number) {
  if (RoomFor(*labels) == 0) return;
  traced_.emplace_back(labels, number > 0 ? number : traced_.size() + 1);
  for (const auto mark : run.marks) own_.add_marks(Communicator::Seconds(mark - origin_).count());
}

void Timeline::Gather() {
  for (const std::string& bytes : GatherToRoot(comm_, own_.SerializeAsString()))
    ranks_.emplace_back().ParseFromString(bytes);
}

int64_t Timeline::BytesReceived() const {
  int64_t bytes = 0;
  for (const pb::RankTimes& rank : ranks_) bytes += rank.bytes_received();
  return bytes;
}

std::string Timeline::Summary(int runs) const {
  constexpr size_t kShown = 8;
  struct Share {
    double seconds = 0;
    int steps = 0;
    std::string kind;
  };
  std::map<std::string, Share> kinds;
  double total = 0;
  for (const Labels& labels : summed_) {
    int place = first_total_.at(labels);
    for (const StepLabel& label : *labels) {
      double seconds = 0;
      for (const pb::RankTimes& rank : ranks_) {
        if (place < rank.totals_size()) seconds += rank.totals(place) / runs / comm_.size();
      }
      ++place;
      if (label.kind.empty()) continue;
      const std::string kind =
          label.kind + (label.category == pb::Step::transfer ? ", with its wait for peers" : "");
      kinds[kind] = {kinds[kind].seconds + seconds, kinds[kind].steps + 1, kind};
      total += seconds;
    }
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
  return FormatTable(rows);
}

std::string Timeline::TraceJson() const {
  pb::Trace trace;
  for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
    (*AddEvent(trace, "process_name", "M", rank).mutable_args())["name"] =
        fmt::format("rank {} on {}", rank, ranks_[rank].host());
    if (ranks_[rank].marks_size() != own_.marks_size()) continue;  // One of its runs has failed.
    const double* mark = ranks_[rank].marks().data();
    for (const auto& [labels, number] : traced_) {
      for (const StepLabel& label : *labels) {
        // In whole nanoseconds, or rounding would let a step overlap the next.
        const double start = std::floor(*mark++ * 1e9);
        if (label.kind.empty() || !label.team.Has(rank)) continue;
        pb::Trace::Event& event = AddEvent(trace, label.kind, "X", rank);
        event.set_cat(label.kind == "idle" ? label.kind : pb::Step::Kind_Name(label.category));
        event.set_ts(start / 1e3);
        event.set_dur(std::max(std::floor(*mark * 1e9) - start - 1, 0.0) / 1e3);
        (*event.mutable_args())["step"] = label.description;
        (*event.mutable_args())["run"] = std::to_string(number);
        if (!label.source.empty()) (*event.mutable_args())["line"] = label.source;
        if (label.stage < 0) continue;
        (*event.mutable_args())["stage"] = std::to_string(label.stage);
        (*event.mutable_args())["micro_batch"] = std::to_string(label.micro_batch);
      }
      ++mark;
    }
  }
  return ToCompactJson(trace) + '\n';
}

}  // namespace partita
