// A graph that a user's program is building, with its pins and its callbacks.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/kernels/kernel.h"
#include "graph/control/stages.h"
#include "graph/define/body.h"
#include "graph/graph.h"
#include "launch/runtime/family.h"
#include "launch/runtime/global_tensor.h"
#include "launch/runtime/model.h"
#include "planner/strategy/strategy.h"

namespace partita {

enum class Role : uint8_t {
  kArgument,   // Its first dimension is the batch.
  kCaptured,   // A tensor that the network holds.
  kParameter,  // A weight. It stays on the ranks, in the shards that the plan chooses.
};

// Names are made unique by a number at their end, so that a pin matches one node.
class Draft {
 public:
  // Only a graph that has a `family` keeps its Parameters packed.
  Draft(std::string name, SharedRanks ranks, std::shared_ptr<Family> family = nullptr)
      : name_(std::move(name)), ranks_(std::move(ranks)), family_(std::move(family)) {}

  // The nodes that are added from now on come from this line of the user's program.
  void SetSource(std::string line) { source_ = std::move(line); }

  // Adds an input of the type of `example`. If `example` is sharded over the draft's ranks, the
  // plan takes it in that layout, unless it is `movable`. If it is movable or has not been read
  // yet, it is kept on the ranks like a parameter, in the layout that the plan chooses.
  ValueId AddInput(const std::string& name, const GlobalTensor& example, Role role,
                   bool movable = false);
  // Gives the input with this index another example, for another plan of the same graph.
  void SetExample(size_t input, const GlobalTensor& example, bool movable);
  // Says that the output will be this input in the next run, if it is of that type. The plan then
  // chooses one layout for both.
  void FeedBack(size_t output, size_t input);
  void ClearFeeds();
  // An input that has not been read, and of which the graph reads a small part, is not kept.
  void ReadSparingly(std::span<const GlobalTensor> examples);
  ValueId AddConstant(const Tensor& value);
  ValueId AddStored(const std::string& name, const Source& source);  // A constant in a file.
  std::vector<ValueId> AddNode(const std::string& op, const std::string& name,
                               const std::vector<ValueId>& operands, Attributes attributes);
  // Pins the node that was added last. `origin` says where the user wrote the strategy.
  void PinLast(Strategy strategy, std::string origin);
  // Returns the `func` under which a custom operator of the type "pyfunc" finds it.
  std::string AddCallback(const std::string& name, Callback callback);
  // With `overwrites`, the value replaces that input and reuses its memory (buffer donation).
  void AddOutput(ValueId value, std::optional<ValueId> overwrites = {});

  // The number that the next node will get. The next three methods work on the nodes from such a
  // number, `first`, on.
  size_t Mark() const { return graph_.nodes.size(); }
  std::vector<ValueId> AddGradients(const std::string& name, const std::vector<ValueId>& losses,
                                    const std::vector<ValueId>& sources, size_t first,
                                    const std::vector<ValueId>& seeds = {});
  void Recompute(size_t first);
  // Adds x @ down @ up to the result, of this name in its model, of a node from number `first` on
  // whose first input is x. Does nothing if the model's outputs do not need that result.
  void AddLowRank(size_t first, const std::string& result, ValueId down, ValueId up);
  void PinToStage(size_t first, int stage);  // Those that have a stage keep it.
  // Takes those nodes out of the graph, and makes them the user's gradient of the node before them.
  // `seeds` stand for the gradients by that node's outputs, and come from AddSeed.
  void MakeBprop(size_t first, std::vector<ValueId> seeds,
                 std::vector<std::optional<ValueId>> gradients);
  ValueId AddSeed(ValueId output);

  // The body of a loop, a branch or a vmap is added like any other nodes, on placeholders for its
  // arguments, and is then taken out. What it has made is of no more use in this graph.
  ValueId AddPlaceholder(const std::string& name, const TensorType& type);
  Extracted TakeBodies(const std::vector<Sketch>& sketches);

  // Computes `body` for `size` samples at once. The first `batched` operands have a first dimension
  // for them. Returns each output, and whether it has that dimension.
  std::vector<std::pair<ValueId, bool>> AddBatched(const Graph& body,
                                                   const std::vector<ValueId>& operands,
                                                   size_t batched, int64_t size, bool own_draws);

  // A graph in which a shape depends on data runs in stages: see graph/control/stages.h. A stage's
  // draft has this one's inputs, and then those that it is `given`, which await their examples.
  struct Split;
  Split NextStage(ValueId wanted, const std::vector<ValueId>& live);
  Split LastStage() const;
  bool is_split() const { return !stages_.empty(); }
  const std::string& decides() const { return decides_; }  // As in the plan.

  // A negative seed means that the user gave none. From node `first` on, such nodes now draw from
  // the int64 scalar `key` and their order in the graph, so a new key gives new numbers.
  void DrawFrom(ValueId key, size_t first, bool only_in_bodies = false);
  // Whether a node from `first` on draws random numbers.
  bool Draws(size_t first, bool only_unseeded, bool only_in_bodies = false) const;

  // Adds the nodes of `model`, with `prefix` before their names, and returns its outputs.
  // `operands` has a value for each of its inputs, by name, and may replace its constants too.
  std::vector<ValueId> AddModel(Model model, const std::string& prefix,
                                const std::map<std::string, ValueId>& operands);

  // The same bit by bit, for a model that is split while it is being imported.
  class ModelCopy {
   public:
    ModelCopy(Draft& draft, const std::string& prefix, std::map<std::string, ValueId> operands,
              std::vector<StrategyEntry> strategies);
    void CatchUp(const Graph& model);  // Adds the nodes that the model has got since the last call.
    ValueId Outer(const Graph& model, ValueId value);
    // Adds the pins that the model's file has as annotations.
    std::vector<ValueId> Finish(Model loaded);

   private:
    void AddStrategies(std::vector<StrategyEntry> strategies);

    Draft& draft_;
    std::string scope_;
    std::map<std::string, ValueId> operands_;
    bool has_strategies_;
    size_t copied_ = 0;
    std::unordered_map<ValueId, ValueId> outer_;
  };

  // Drops all of the graph but its inputs.
  void KeepOnlyInputs();

  const std::string& name() const { return name_; }
  const SharedRanks& ranks() const { return ranks_; }
  Family* family() const { return family_.get(); }
  const Graph& graph() const { return graph_; }
  const std::vector<StrategyEntry>& strategies() const { return strategies_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  const Callbacks& callbacks() const { return callbacks_; }
  // `input "x"` or `Parameter "w"`: how messages name an input.
  std::string DescribeInput(size_t input) const;
  Role role(size_t input) const { return roles_[input]; }

 private:
  std::string Unique(const std::string& name);

  void NoteSource(size_t first);
  void CheckVisible(const std::vector<ValueId>& values) const;
  Split DraftOf(Stage stage, bool last) const;

  std::string name_;
  std::string source_;
  SharedRanks ranks_;
  std::shared_ptr<Family> family_;
  Graph graph_;
  std::vector<StrategyEntry> strategies_;
  std::vector<std::string> warnings_;
  Callbacks callbacks_;
  std::vector<Role> roles_;
  std::map<std::string, int> uses_;
  int64_t draws_ = 0;
  std::set<ValueId> inside_bodies_;
  Stages stages_;
  std::string decides_;
};

struct Draft::Split {
  Draft draft;
  std::vector<ValueId> given;
  std::vector<ValueId> results;
};

}  // namespace partita
