// The program: values, and the nodes that compute them, on global shapes.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/define/op.h"
#include "tensor/source.h"

namespace partita {

struct Value {
  std::string name;
  TensorType type;
  std::optional<Source> constant;
  bool input = false;
  bool fused = false;         // Only the fusion that computes it reads it.
  bool can_wait = false;      // It is an intermediate that only the updates of weights need.
  bool strided = false;       // It is a view whose elements do not follow each other in memory.
  bool views_loaded = false;  // It is a view of an input or a constant.
  // It is an input that is read, made or moved for what may be a single run, unlike a weight.
  bool for_one_run = false;
  // It is an input that the caller has whole. A shard of it is used where it lies if its elements
  // follow each other, and is otherwise copied in every run.
  bool borrowed = false;
  // It is an input that stays the same for many runs, as a Parameter does outside training, or a
  // view of one. Like a constant, it can be packed.
  bool steady = false;
  // It is a table that a product reads too, as a tied embedding is, or the transpose of one. It has
  // one layout, as a kept input has, so that both read one copy.
  bool tied = false;
  std::optional<Layout> held;  // For a constant: how the ranks have it already, for other plans.

  double turns = 1;  // How often a run is expected to compute it: more than once inside a loop.

  bool loaded() const { return input || constant; }  // No node computes it.
};

// A user's choice of how a node is cut. Blocks of 0 are left for the planner to fill in.
struct Pin {
  Sharding sharding;
  // Empty, or for each output the cut of each dimension in which it is delivered.
  std::vector<std::vector<FactorCut>> outputs;
  // The number of the strategy entry that matched the node. None if the pin was inherited.
  std::optional<size_t> entry;
};

// Ties a node's cut to that of an earlier node, as a gradient's is tied to its operator's.
struct Lead {
  ValueId leader = 0;  // Its first output.
  FactorMap factors;   // For each of the node's factors, the leader's that it is cut like.
};

// The first of the pointwise nodes that compute a weight's new value and that of its state.
struct Update {
  ValueId weight = 0;
  bool spread = false;  // Ranks that would repeat it are to share it instead.
};

// How long ago one of a node's inputs was last read.
enum class Reread : uint8_t {
  kNo,
  kSoon,    // So little has been touched since that it is still cached, if it fits.
  kAtOnce,  // By the same fusion, for the same tile.
};

// A user's choice of the pipeline stage that computes a node.
struct StagePin {
  int stage = 0;
  size_t entry = 0;  // Only strategy entries before this one can choose otherwise for a part.
};

struct Bprop;

struct Node {
  std::string name;
  const OpDef* op = nullptr;
  Attributes attributes;
  std::vector<ValueId> inputs;  // Data inputs only: settings are among the attributes.
  std::vector<ValueId> outputs;
  ShardingRule rule;
  std::optional<Pin> pin;
  std::optional<StagePin> stage;
  std::vector<std::string_view> part_of;  // The compositions that it came from.
  int fusion = 0;  // Nodes with the same number, other than 0, are meant to run together.

  // An int64 scalar that is mixed into the seed of any random numbers, so that runs can differ.
  std::optional<ValueId> key;
  // For a loop or a branch inside a loop: an int64 scalar that differs in each of that one's turns.
  std::optional<ValueId> turn;
  // It is inside a loop or a branch, whose name the plan puts before its own. A strategy may also
  // match it by its own name alone.
  bool keeps_name = false;
  // Neighbours with the same number, other than 0, are computed again for their gradients.
  int recompute = 0;
  std::shared_ptr<const Bprop> bprop;
  bool differentiated = false;  // It is in the forward or the backward pass of a gradient.
  bool backward = false;        // It is in the backward pass.
  double repeats = 1;           // How often it runs for each time that its outputs are complete.
  std::optional<Lead> lead;
  std::optional<Update> update;

  // Strategies speak of only so many of its inputs. A rewrite has added the others.
  size_t named_inputs = kAnyNumber;
  std::string source;           // The line of the user's program that called it, if there is one.
  bool copies = false;          // It is a view, but its input or its output has to be copied.
  std::vector<Reread> rereads;  // Empty, or for each input.
  // Wider reaches than the rule's, which take in those of the inputs' other readers. One exchange
  // of halos then serves them all.
  ReachMap shared_reaches;
  // A sample of a lookup's indices: how far each is along them all, and its row along the table.
  std::vector<std::array<double, 2>> picks;
};

// A gradient that the user has written: nodes that are not among the graph's, on its values.
struct Bprop {
  std::vector<ValueId> seeds;  // What stands for the gradient by each output.
  std::vector<Node> nodes;
  std::vector<std::optional<ValueId>> gradients;  // By each input.
};

// `MatMul "up"`: how a message names a node.
std::string Describe(const Node& node);

// Replaces each value that the node refers to: as an operand, as a key, in its Lead or in its
// bprop.
void RenameValues(Node& node, const std::function<ValueId(ValueId)>& renamed);

// The values that the node needs: its inputs, its keys, and what its bprop reads.
std::vector<ValueId> ValuesNeededBy(const Node& node);

struct GraphInput {
  ValueId value = 0;
  // The layout in which it arrives. Without one it is loaded in each layout that is needed.
  std::optional<Layout> layout;
  // It stays on the ranks between runs, and so has one layout: that of its first consumer.
  bool kept = false;
  // Its first dimension counts samples. A weight's does not.
  bool batch = true;
};

struct GraphOutput {
  std::string name;
  ValueId value = 0;
  // The index of an input whose memory, and so whose layout, this output takes.
  std::optional<size_t> overwrites;
  // The index of a kept input that it will be in the next run, and so whose layout it takes.
  std::optional<size_t> feeds;
  // It need not wait for the nodes that can fail: the input that it overwrites is the plan's own,
  // or those nodes cannot fail here.
  bool expendable = false;

  std::optional<size_t> laid_out_as() const { return overwrites ? overwrites : feeds; }
};

inline constexpr int64_t kMaxNodes = 1'000'000;

// Throws InputError past kMaxNodes.
void CheckNodeCount(int64_t count);

// Nodes stand in an order in which they can run. Every Add checks its arguments and throws
// InputError, so passes and kernels need not.
class Graph {
 public:
  ValueId AddInput(std::string name, const TensorType& type, std::optional<Layout> layout = {});
  ValueId AddConstant(std::string name, Source source);
  // A value that no node makes, such as the argument of a body that is being written.
  ValueId AddPlaceholder(std::string name, const TensorType& type) {
    return AddValue({std::move(name), type});
  }
  // Outputs without an entry in `output_names` are named after the node.
  std::vector<ValueId> AddNode(const OpDef& op, const std::string& name,
                               const std::vector<ValueId>& operands, Attributes attributes,
                               const std::vector<std::string>& output_names = {});
  // AddNode for an operator with one output.
  ValueId Apply(std::string_view op, const std::string& name, const std::vector<ValueId>& operands,
                Attributes attributes = {});
  void AddOutput(std::string name, ValueId value, std::optional<size_t> overwrites = {});

  const TensorType& type(ValueId value) const { return values[value].type; }
  Types types(const std::vector<ValueId>& ids) const;
  // The values that are loaded in one layout only: the kept inputs and the tied tables.
  std::vector<ValueId> KeptValues() const;

  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<GraphInput> inputs;
  std::vector<GraphOutput> outputs;

 private:
  ValueId AddValue(Value value);
};

bool IsComposition(const Graph& graph, const Node& node);

// A graph of one call of `op`, on inputs named x0, x1... with outputs named y0, y1...
Graph SingleNodeGraph(const OpDef& op, const Example& call);

}  // namespace partita
