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
#include "engine/random.h"
#include "formats/output_file.h"
#include "launch/command/outputs.h"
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

void CheckInputsGiven(const Graph& graph, const RunRequest& request) {
  std::vector<std::string> missing;
  for (const GraphInput& input : graph.inputs) {
    const Value& value = graph.values[input.value];
    if (request.model.inputs.contains(value.name)) continue;
    missing.push_back(fmt::format("\"{}\" ({})", value.name, ToString(value.type)));
  }
  if (missing.empty() || request.random_inputs) return;
  throw InputError("missing input{} {}; give --input NAME=FILE.npy, or --random-inputs",
                   missing.size() == 1 ? "" : "s", fmt::join(missing, ", "));
}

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

// Indices stay within their table. Other wide integers are mostly masks, and get 0 or 1.
Feed RandomInput(const pb::Plan& plan, const pb::Port& port) {
  const TensorType type = TypeOf(plan.tensors(port.tensor()));
  const int64_t otherwise = SizeOf(type.dtype) >= 4 ? 2 : 0;
  return RandomFeed(type, port.name(), port.index_limit() > 0 ? port.index_limit() : otherwise);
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
      : runtime_(runtime), comm_(runtime.comm()), request_(request) {}

  void Run(std::ostream& out, std::ostream& warnings) {
    const bool root = comm_.rank() == 0;
    plan_.SetSerialized(runtime_.SharePlan([&] { return Plan(); }));
    const pb::Plan& plan = *plan_.Open();
    if (root) {
      for (const std::string& text : plan.warnings())
        warnings << "partita: warning: " << text << '\n';
    }
    own_.set_load_seconds(Timed([&] { Load(plan); }));
    if (root) warnings << notes_;
    const std::string profile = RunAll();
    const std::string checked = request_.check ? Check() : "";
    const std::string results = DeliverOutputs(comm_, plan, outputs_, request_.output_dir);
    Report();
    runtime_.WarnOfLostLogs();
    if (root) out << PlanSummary(plan) << TimesText(report_) << profile << results << checked;
  }

 private:
  // On rank 0. Whatever can be refused is refused here, before any rank loads anything.
  pb::Plan Plan() {
    Graph graph;
    std::optional<Planner> planner;
    report_.set_plan_seconds(Timed([&] {
      Model model = LoadModel(request_.model);
      planner.emplace(model.graph,
                      OptionsFor(request_.model, model, comm_.size(), runtime_.cluster()),
                      EvaluateNode);
      graph = std::move(model.graph);
    }));
    const pb::Plan& plan = planner->plan();
    CheckInputsGiven(graph, request_);
    notes_ = RoundingNotes(graph, request_.model);
    if (!request_.report_file.empty()) CheckWritable(request_.report_file);
    if (!request_.trace_file.empty()) CheckWritable(request_.trace_file);
    if (!request_.output_dir.empty()) {
      for (const auto& path : OutputPaths(plan, request_.output_dir)) CheckWritable(path);
    }
    if (request_.check) PlanUnsharded(std::move(graph), plan);
    WriteByproducts(request_.model, *planner);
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
    return fmt::format("check passed: largest error {:.3g} against one rank\n",
                       CheckAgainstUnsharded(comm_, *executor_, inputs_, outputs_, unsharded_,
                                             feeds_, request_.tolerance));
  }

  void Load(const pb::Plan& plan) {
    std::vector<std::string> paths = {request_.model.file.path};
    for (const auto& [name, path] : request_.model.inputs) paths.push_back(path);
    runtime_.CheckSameFiles(paths);
    executor_ = runtime_.Load(plan_.Open());
    Together(comm_, [&] {
      for (const pb::Port& port : plan.inputs()) {
        const DType dtype = TypeOf(plan.tensors(port.tensor())).dtype;
        feeds_.emplace(port.name(), request_.model.inputs.contains(port.name())
                                        ? OpenInput(request_.model, port.name(), dtype).feed
                                        : RandomInput(plan, port));
      }
      inputs_ = executor_->LoadInputs(feeds_);
    });
    runtime_.Log(fmt::format("loaded; tensors take {}", FormatBytes(executor_->memory_bytes())));
  }

  TimedRun RunOnce() {
    TimedRun run;
    outputs_.clear();
    Barrier(comm_);
    Together(comm_, [&] {
      const int64_t before = comm_.bytes_received();
      const double seconds = Timed([&] { run = RunTimed(*executor_, inputs_); });
      outputs_ = std::move(run.outputs);
      own_.add_run_seconds(seconds);
      own_.set_bytes_received(comm_.bytes_received() - before);
      runtime_.Log(fmt::format("run {} took {}, received {} bytes", own_.run_seconds_size(),
                               FormatSeconds(seconds), own_.bytes_received()));
    });
    return run;
  }

  // Writes the trace of the last runs, and returns on rank 0 the summary of all but the first.
  std::string RunAll() {
    const Timeline::Labels labels = LabelsOf(executor_->plan());
    Timeline timeline(comm_);
    const int64_t traced = request_.trace_file.empty() ? 0 : timeline.RoomFor(*labels);
    for (int number = 1; number <= request_.repeat; ++number) {
      const TimedRun run = RunOnce();
      if (number > 1) timeline.Sum(labels, run);
      if (number > request_.repeat - traced) timeline.Trace(labels, run, number);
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
    own_.set_peak_memory_bytes(executor_->memory_bytes());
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
  const RunRequest& request_;
  std::string notes_;
  SharedPlan plan_;
  pb::Plan unsharded_;
  std::unique_ptr<Executor> executor_;
  std::map<std::string, Feed> feeds_;
  std::vector<ShardedTensor> inputs_;
  std::vector<ShardedTensor> outputs_;
  pb::RankReport own_;
  pb::Report report_;
};

}  // namespace

void RunModel(const Runtime& runtime, const RunRequest& request, std::ostream& out,
              std::ostream& warnings) {
  ModelRun(runtime, request).Run(out, warnings);
}

}  // namespace partita
