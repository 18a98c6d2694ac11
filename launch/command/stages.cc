#include "launch/command/stages.h"

#include "collectives/control.h"
#include "engine/evaluate.h"
#include "engine/random.h"
#include "formats/output_file.h"
#include "launch/runtime/annotations.h"
#include "launch/runtime/plan_dump.h"
#include "planner/strategy/matcher.h"
#include "planner/strategy/strategy_file.h"
#include "proto/codec.h"
#include "tensor/error.h"

namespace partita {
namespace {

// Indices stay within their table. Other wide integers are mostly masks, and get 0 or 1.
Feed RandomInput(const pb::Plan& plan, const pb::Port& port) {
  const TensorType type = TypeOf(plan.tensors(port.tensor()));
  const int64_t otherwise = SizeOf(type.dtype) >= 4 ? 2 : 0;
  return RandomFeed(type, port.name(), port.index_limit() > 0 ? port.index_limit() : otherwise);
}

}  // namespace

std::unique_ptr<Planner> StagePlanner::Plan(const Graph& whole, Stage stage) {
  const bool last = stage.results.empty();
  PlanOptions options = options_;
  if (!request_.file.strategy_file.empty())
    options.strategies = ReadStrategyFile(request_.file.strategy_file);
  if (options.mode != Mode::kStandAlone) {
    std::ranges::move(PinsOfModel(*request_.file.parsed, whole, options.ranks, options.warnings),
                      std::back_inserter(options.strategies));
  }
  if (!last || !layouts_.empty())
    options.strategies = ForStageOf(whole, last, std::move(options.strategies));
  std::map<std::string, Feed> feeds;
  options.peek = [&](const std::string& name, const Box& box, const View& into) {
    if (!request_.inputs.contains(name)) return false;
    if (!feeds.contains(name)) feeds[name] = OpenInput(request_, name, into.dtype).feed;
    feeds[name](box, into);
    return true;
  };
  if (!last) options.decides = stage.graph.outputs[0].name;
  for (size_t i = 0; i < stage.given.size(); ++i)
    stage.graph.inputs[whole.inputs.size() + i].layout = layouts_.at(stage.given[i]);
  auto planner =
      std::make_unique<Planner>(std::move(stage.graph), std::move(options), EvaluateNode);
  const pb::Plan& plan = planner->plan();
  for (size_t i = 0; i < stage.results.size(); ++i)
    layouts_[stage.results[i]] = LayoutOf(plan.tensors(plan.outputs(static_cast<int>(i)).tensor()));
  if (!last && !request_.save_strategy_file.empty())
    std::ranges::move(planner->Strategies(), std::back_inserter(earlier_));
  return planner;
}

void StagePlanner::WriteByproducts(const Planner& last) const {
  if (!request_.save_strategy_file.empty()) {
    std::vector<StrategyEntry> entries = earlier_;
    std::ranges::move(last.Strategies(), std::back_inserter(entries));
    WriteFile(request_.save_strategy_file, StrategyFileText(entries));
  }
  if (request_.options.fusion.dump)
    DumpPlan(std::filesystem::path(request_.file.path).filename(), last.plan());
}

void LoadedStages::Load(const PlanPointer& plan, const Stage* stage) {
  std::map<std::string, ValueId> given;
  for (size_t i = 0; stage != nullptr && i < stage->given.size(); ++i)
    given[stage->graph.values[stage->graph.inputs.rbegin()[static_cast<int64_t>(i)].value].name] =
        stage->given.rbegin()[static_cast<int64_t>(i)];
  for (size_t i = 0; stage != nullptr && i < stage->results.size(); ++i)
    makers_[stage->results[i]] = {stages_.size(), i};
  Loaded& loaded = stages_.emplace_back(Loaded{runtime_.Load(plan, nullptr, arena_)});
  runtime_.WhileServing([&] {
    for (const pb::Port& port : plan->inputs()) {
      const pb::Tensor& tensor = plan->tensors(port.tensor());
      if (given.contains(port.name())) {
        loaded.given[static_cast<int>(loaded.inputs.size())] = makers_.at(given[port.name()]);
        loaded.inputs.emplace_back();
        continue;
      }
      if (!feeds_.contains(port.name())) {
        feeds_[port.name()] = request_.inputs.contains(port.name())
                                  ? OpenInput(request_, port.name(), TypeOf(tensor).dtype).feed
                                  : RandomInput(*plan, port);
      }
      loaded.inputs.push_back(
          LoadShard(TypeOf(tensor), LayoutOf(tensor), runtime_.comm().rank(), feeds_[port.name()]));
    }
  });
}

TimedRun LoadedStages::Run(size_t stage) {
  Loaded& loaded = stages_[stage];
  for (const auto& [input, maker] : loaded.given)
    loaded.inputs[input] = stages_[maker.first].outputs[maker.second];
  loaded.outputs.clear();
  TimedRun run;
  Together(runtime_.comm(), [&] { run = RunTimed(*loaded.executor, loaded.inputs); });
  loaded.outputs = std::move(run.outputs);
  return run;
}

Tensor LoadedStages::Decide() {
  Run(stages_.size() - 1);
  const ShardedTensor& result = stages_.back().outputs[0];
  Tensor whole(result.type);
  Collect(
      runtime_.comm(), result, [&](int /*rank*/) { return WholeBox(result.type.shape); },
      whole.view());
  return whole;
}

int64_t LoadedStages::memory_bytes() const {
  int64_t bytes = arena_->bytes;
  for (const Loaded& stage : stages_)
    bytes += stage.executor->memory_bytes() - stage.executor->plan().arena_bytes();
  return bytes;
}

void CheckInputsGiven(const Graph& graph, const ModelRequest& request, const std::string& advice) {
  std::vector<std::string> missing;
  for (const GraphInput& input : graph.inputs) {
    const Value& value = graph.values[input.value];
    if (!request.inputs.contains(value.name))
      missing.push_back(fmt::format("\"{}\" ({})", value.name, ToString(value.type)));
  }
  if (missing.empty()) return;
  throw InputError("missing input{} {}; {}", missing.size() == 1 ? "" : "s",
                   fmt::join(missing, ", "), advice);
}

}  // namespace partita
