#include "launch/command/run_model.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "collectives/control.h"
#include "engine/evaluate.h"
#include "formats/output_file.h"
#include "launch/command/outputs.h"
#include "launch/command/stages.h"
#include "launch/command/stopwatch.h"
#include "launch/host/host.h"
#include "launch/runtime/timeline.h"
#include "planner/show/text.h"
#include "proto/codec.h"
#include "proto/json.h"
#include "proto/report.pb.h"
#include "tensor/error.h"

namespace partita {
namespace {

std::string RoundingNotes(const Graph& graph, const ModelRequest& request) {
  std::string notes;
  for (const GraphInput& input : graph.inputs) {
    const Value& value = graph.values[input.value];
    const auto file = request.inputs.find(value.name);
    if (file == request.inputs.end() ||
        !Rounds(OpenTensorFile(file->second, value.name).type.dtype, value.type.dtype))
      continue;
    notes += fmt::format(
        "partita: note: {} is float64, and is rounded to the float32 that input \"{}\" takes\n",
        file->second, value.name);
  }
  return notes;
}

std::string TimesText(const pb::Report& report) {
  std::vector<double> runs(report.run_seconds().begin(), report.run_seconds().end());
  std::ranges::sort(runs);
  std::string text =
      fmt::format("planned in {}, loaded in {}, ran in {}", FormatSeconds(report.plan_seconds()),
                  FormatSeconds(report.load_seconds()), FormatSeconds(runs[runs.size() / 2]));
  if (runs.size() > 1) {
    text += fmt::format(" (median of {}; {} to {})", runs.size(), FormatSeconds(runs.front()),
                        FormatSeconds(runs.back()));
  }
  return text + '\n';
}

class ModelRun {
 public:
  ModelRun(const Runtime& runtime, const RunRequest& request)
      : runtime_(runtime),
        comm_(runtime.comm()),
        request_(request),
        loaded_(runtime, request.model) {}

  void Run(std::ostream& out, std::ostream& warnings) {
    Prepare();
    if (comm_.rank() == 0) warnings << warnings_ << notes_;
    const std::string profile = RunAll();
    const LoadedStages::Loaded& last = loaded_.all().back();
    const std::string checked = request_.check ? Check() : "";
    const std::string results =
        DeliverOutputs(comm_, last.executor->plan(), last.outputs, request_.output_dir);
    Report();
    runtime_.WarnOfLostLogs();
    if (comm_.rank() == 0) out << summaries_ << TimesText(report_) << profile << results << checked;
  }

 private:
  struct IsSplit : std::exception {};

  // Rank 0 alone imports a model, unless its graph is split. Then all do, and run its stages on the
  // way.
  void Prepare() {
    const PlanPointer whole = Shared([&] {
      request_.model.file.parsed = ParseOnnx(request_.model.file.path);
      try {
        const Graph graph =
            LoadModel(request_.model, [](const auto&...) -> Tensor { throw IsSplit(); }).graph;
        return Plan(graph, {graph});
      } catch (const IsSplit&) {
        return pb::Plan();
      }
    });
    std::vector<std::string> paths = {request_.model.file.path};
    for (const auto& [name, path] : request_.model.inputs) paths.push_back(path);
    runtime_.CheckSameFiles(paths);
    if (whole->ranks() > 0) {
      Load(whole, nullptr);
      return;
    }
    Stages stages;
    const auto add = [&](const Graph& graph, const Stage& stage) {
      Load(Shared([&] { return Plan(graph, stage); }), &stage);
    };
    const Model model = LoadModel(
        request_.model, [&](const Graph& graph, ValueId wanted, const std::vector<ValueId>& live) {
          add(graph, stages.Next(graph, wanted, live));
          return loaded_.Decide();
        });
    add(model.graph, stages.Last(model.graph));
  }

  PlanPointer Shared(const std::function<pb::Plan()>& make_plan) {
    SharedPlan plan;
    const double seconds = Timed([&] { plan.SetSerialized(runtime_.SharePlan(make_plan)); });
    report_.set_plan_seconds(report_.plan_seconds() + seconds);
    return plan.Open();
  }

  // On rank 0. Whatever can be refused is refused here, before any rank loads this plan.
  pb::Plan Plan(const Graph& graph, const Stage& stage) {
    if (!planner_)
      planner_.emplace(request_.model,
                       ForCluster(request_.model.options, comm_.size(), runtime_.cluster()));
    const std::unique_ptr<Planner> planner = planner_->Plan(graph, stage);
    const pb::Plan& plan = planner->plan();
    for (const std::string& text : plan.warnings()) warnings_ += "partita: warning: " + text + '\n';
    summaries_ += PlanSummary(plan);
    if (!request_.random_inputs)
      CheckInputsGiven(graph, request_.model, "give --input NAME=FILE.npy, or --random-inputs");
    for (const std::string& path :
         {request_.report_file, request_.trace_file, request_.model.save_strategy_file}) {
      if (!path.empty()) CheckWritable(path, request_.model.file.path);
    }
    if (!stage.results.empty()) return plan;
    notes_ = RoundingNotes(graph, request_.model);
    if (!request_.output_dir.empty()) {
      for (const auto& path : OutputPaths(plan, request_.output_dir)) CheckWritable(path);
    }
    if (request_.check) PlanUnsharded(graph, plan);
    planner_->WriteByproducts(*planner);
    return plan;
  }

  void PlanUnsharded(Graph graph, const pb::Plan& sharded) {
    // Without fusion, so that a fault in a fused kernel shows too.
    unsharded_ = MakePlan(graph, {.mode = Mode::kStandAlone, .fuses = false}, EvaluateNode);
    const int64_t room = MemoryOfHost().available -
                         (runtime_.cluster().ranks_per_host * sharded.peak_memory_bytes());
    if (unsharded_.peak_memory_bytes() <= room) return;
    notes_ += fmt::format(
        "partita: warning: --check fuses its reference, which would otherwise take {}\n",
        FormatBytes(unsharded_.peak_memory_bytes()));
    unsharded_ = MakePlan(std::move(graph), {.mode = Mode::kStandAlone}, EvaluateNode);
    if (unsharded_.peak_memory_bytes() <= room) return;
    throw InputError(
        "--check runs the model unsharded, which takes {}, but host {} has {} to "
        "spare; check with smaller inputs, or leave --check out",
        FormatBytes(unsharded_.peak_memory_bytes()), HostName(),
        FormatBytes(std::max<int64_t>(room, 0)));
  }

  std::string Check() {
    const LoadedStages::Loaded& last = loaded_.all().back();
    return fmt::format("check passed: largest error {:.3g} against one rank\n",
                       CheckAgainstUnsharded(comm_, *last.executor, last.inputs, last.outputs,
                                             unsharded_, loaded_.feeds(), request_.tolerance));
  }

  void Load(const PlanPointer& plan, const Stage* stage) {
    own_.set_load_seconds(own_.load_seconds() + Timed([&] { loaded_.Load(plan, stage); }));
    runtime_.Log(fmt::format("loaded; tensors take {}", FormatBytes(loaded_.memory_bytes())));
  }

  // A run for each stage. The same inputs decide the same shapes again.
  std::vector<TimedRun> RunOnce() {
    std::vector<TimedRun> runs;
    Barrier(comm_);
    double seconds = 0;
    int64_t received = 0;
    for (size_t stage = 0; stage < loaded_.all().size(); ++stage) {
      const TimedRun& run = runs.emplace_back(loaded_.Run(stage));
      seconds += Communicator::Seconds(run.marks.back() - run.marks.front()).count();
      received += run.bytes_received;
    }
    own_.add_run_seconds(seconds);
    own_.set_bytes_received(received);
    runtime_.Log(fmt::format("run {} took {}, received {} bytes", own_.run_seconds_size(),
                             FormatSeconds(seconds), received));
    return runs;
  }

  // Writes the trace of the last runs, and returns on rank 0 the summary of all but the first.
  std::string RunAll() {
    std::vector<Timeline::Labels> labels;
    StepLabels all;
    for (const LoadedStages::Loaded& stage : loaded_.all()) {
      labels.push_back(LabelsOf(stage.executor->plan()));
      all.insert(all.end(), labels.back()->begin(), labels.back()->end());
    }
    Timeline timeline(comm_);
    const int64_t traced = request_.trace_file.empty() ? 0 : timeline.RoomFor(all);
    for (int number = 1; number <= request_.repeat; ++number) {
      const std::vector<TimedRun> runs = RunOnce();
      for (size_t stage = 0; stage < runs.size(); ++stage) {
        if (number > 1) timeline.Sum(labels[stage], runs[stage]);
        if (number > request_.repeat - traced) timeline.Trace(labels[stage], runs[stage], number);
      }
    }
    if (request_.repeat == 1 && request_.trace_file.empty()) return "";
    timeline.Gather();
    OnRoot(comm_, [&] {
      if (!request_.trace_file.empty()) WriteFile(request_.trace_file, timeline.TraceJson());
    });
    const std::string summary = timeline.Summary(request_.repeat - 1);
    return summary.empty() ? "" : "where a rank's time went, after the first run:\n" + summary;
  }

  void Report() {
    own_.set_rank(comm_.rank());
    own_.set_host(HostName());
    own_.set_pid(getpid());
    own_.set_peak_memory_bytes(loaded_.memory_bytes());
    own_.set_bytes_fetched(runtime_.bytes_fetched());
    own_.set_peak_resident_bytes(PeakResidentBytes());
    report_.set_ranks(comm_.size());
    report_.mutable_run_seconds()->Resize(request_.repeat, 0);
    for (const std::string& bytes : GatherToRoot(comm_, own_.SerializeAsString())) {
      pb::RankReport& rank = *report_.add_per_rank();
      rank.ParseFromString(bytes);
      report_.set_load_seconds(std::max(report_.load_seconds(), rank.load_seconds()));
      for (int i = 0; i < request_.repeat; ++i) {
        report_.set_run_seconds(i, std::max(report_.run_seconds(i), rank.run_seconds(i)));
      }
    }
    OnRoot(comm_, [&] {
      if (!request_.report_file.empty()) WriteFile(request_.report_file, ToJson(report_));
    });
  }

  const Runtime& runtime_;
  Communicator& comm_;
  RunRequest request_;
  std::string notes_;
  std::string warnings_;
  std::string summaries_;
  std::optional<StagePlanner> planner_;  // On rank 0.
  LoadedStages loaded_;
  pb::Plan unsharded_;
  pb::RankReport own_;
  pb::Report report_;
};

}  // namespace

void RunModel(const Runtime& runtime, const RunRequest& request, std::ostream& out,
              std::ostream& warnings) {
  ModelRun(runtime, request).Run(out, warnings);
}

}  // namespace partita
