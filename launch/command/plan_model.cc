#include "launch/command/plan_model.h"

#include <algorithm>
#include <iostream>

#include "collectives/threads.h"
#include "formats/output_file.h"
#include "graph/define/body.h"
#include "launch/command/stages.h"
#include "launch/runtime/annotations.h"
#include "planner/show/page.h"
#include "planner/show/text.h"
#include "tensor/error.h"

namespace partita {
namespace {

bool HasCustomOperator(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.op->foreign || std::ranges::any_of(BodiesOf(node), [](const Graph* body) {
             return HasCustomOperator(*body);
           });
  });
}

void PrintWarnings(const pb::Plan& plan) {
  for (const std::string& text : plan.warnings()) std::cerr << "partita: warning: " << text << '\n';
}

// Plans the model, and appends to `tables` those of the stages before the last. `graph` becomes the
// model's.
std::unique_ptr<Planner> PlanStages(const ModelRequest& request, StagePlanner& planner,
                                    std::string& tables, Graph& graph) {
  ModelRequest unpinned = request;
  unpinned.file.strategy_file = unpinned.save_strategy_file = "";
  std::unique_ptr<Planner> last;
  RunOnThreads(1, [&](Communicator& alone) {
    const Runtime runtime(alone, {});
    StagePlanner on_one_rank(unpinned, ForCluster({}, 1, runtime.cluster()));
    LoadedStages loaded(runtime, unpinned);
    Stages stages;
    Model model = LoadModel(
        request, [&](const Graph& whole, ValueId wanted, const std::vector<ValueId>& live) {
          const Stage stage = stages.Next(whole, wanted, live);
          const std::string why =
              fmt::format("the plan depends on the value of \"{}\"", stage.graph.outputs[0].name);
          if (HasCustomOperator(stage.graph))
            throw InputError("{}, so no custom operator may compute it; `partita run` allows that",
                             why);
          CheckInputsGiven(whole, request, why + ", so give --input NAME=FILE.npy");
          const std::unique_ptr<Planner> shown = planner.Plan(whole, stage);
          PrintWarnings(shown->plan());
          tables += PlanTable(shown->plan()) + '\n';
          loaded.Load(std::make_shared<pb::Plan>(on_one_rank.Plan(whole, stage)->plan()), &stage);
          return loaded.Decide();
        });
    last =
        planner.Plan(model.graph, stages.empty() ? Stage{model.graph} : stages.Last(model.graph));
    graph = std::move(model.graph);
  });
  return last;
}

}  // namespace

void PrintPlan(const Options& options, int ranks) {
  ModelRequest request = options.run.model;
  request.file.allow_custom = {"/"};  // Planning loads no code.
  for (const std::string& path :
       {options.json_file, options.html_file, request.save_strategy_file}) {
    if (!path.empty()) CheckWritable(path, request.file.path);
  }
  if (!options.onnx_file.empty()) CheckWritable(options.onnx_file);
  request.file.parsed = ParseOnnx(request.file.path);
  StagePlanner stages(
      request, ForCluster(request.options, ranks, AssumedCluster(ranks, options.launch.hostfile)));
  std::string tables;
  Graph graph;
  const std::unique_ptr<Planner> planner = PlanStages(request, stages, tables, graph);
  const pb::Plan& plan = planner->plan();
  PrintWarnings(plan);
  const std::string text =
      options.explain.empty() ? tables + PlanTable(plan) : planner->Explain(options.explain);
  if (!options.onnx_file.empty())
    WriteWithDevices(request.file.path, ConfigurationOf(plan, graph), options.onnx_file);
  if (!options.json_file.empty()) WriteFile(options.json_file, PlanJson(plan));
  if (!options.html_file.empty())
    WriteFile(options.html_file, PlanPage(plan, planner->options().machine,
                                          std::filesystem::path(request.file.path).filename()));
  stages.WriteByproducts(*planner);
  std::cout << text;
}

}  // namespace partita
