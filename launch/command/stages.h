// The plans of one model for the command. There are several if its graph is split: see
// graph/control/stages.h.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "graph/control/stages.h"
#include "launch/command/model_request.h"
#include "launch/runtime/runtime.h"
#include "launch/runtime/timeline.h"

namespace partita {

// Plans each stage to take the results of earlier ones as they lie.
class StagePlanner {
 public:
  // The request's file has been parsed. `options` are without the request's strategies.
  StagePlanner(const ModelRequest& request, PlanOptions options)
      : request_(request), options_(std::move(options)) {}

  std::unique_ptr<Planner> Plan(const Graph& whole, Stage stage);

  // Writes what the request asks for besides the plans: a strategy file, and a dump of the table.
  void WriteByproducts(const Planner& last) const;

 private:
  const ModelRequest& request_;
  PlanOptions options_;
  std::map<ValueId, Layout> layouts_;
  std::vector<StrategyEntry> earlier_;  // What reproduces the plans before the last.
};

// One rank's executors of the stages, with their inputs. All methods are collective.
class LoadedStages {
 public:
  struct Loaded {
    std::unique_ptr<Runner> executor;
    std::vector<ShardedTensor> inputs;
    std::vector<ShardedTensor> outputs;
    std::map<int, std::pair<size_t, size_t>>
        given;  // For some inputs, an earlier stage and its output.
  };

  // An input that the request has no file for is random.
  LoadedStages(const Runtime& runtime, const ModelRequest& request)
      : runtime_(runtime), request_(request) {}

  // `stage` is null for a graph that is not split.
  void Load(const PlanPointer& plan, const Stage* stage);

  // Runs the stage that was loaded last, and returns its first result.
  Tensor Decide();

  TimedRun Run(size_t stage);

  std::deque<Loaded>& all() { return stages_; }
  const std::map<std::string, Feed>& feeds() const { return feeds_; }
  int64_t memory_bytes() const;

 private:
  const Runtime& runtime_;
  const ModelRequest& request_;
  std::deque<Loaded> stages_;
  std::map<ValueId, std::pair<size_t, size_t>> makers_;
  std::map<std::string, Feed> feeds_;
  std::shared_ptr<SharedArena> arena_ = std::make_shared<SharedArena>();
};

// Throws InputError, with this advice, unless the request has a file for each of the graph's
// inputs.
void CheckInputsGiven(const Graph& graph, const ModelRequest& request, const std::string& advice);

}  // namespace partita
