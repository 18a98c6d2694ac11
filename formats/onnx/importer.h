// Walks an ONNX model's nodes, and adds to a Graph what computes them.
#pragma once

#include <onnx/onnx_pb.h>

#include <deque>
#include <filesystem>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/onnx/import.h"

namespace partita {

// What an ONNX name stands for. Sequences and optionals exist only here: the graph has their
// tensors.
struct Item {
  enum Kind : uint8_t { kTensor, kSequence, kNothing };

  Kind kind = kNothing;
  std::vector<ValueId> values;

  static Item Of(ValueId tensor) { return {kTensor, {tensor}}; }
  ValueId tensor() const;  // Throws InputError for another kind.
};
using Items = std::vector<Item>;

// Thrown where a value is wanted that a body cannot know, since it is imported once for all its
// turns. The loop is then unrolled instead.
struct UnknownInBody : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Importer {
 public:
  Importer(const onnx::ModelProto& model, const InputShapes& shapes, std::filesystem::path folder,
           const Evaluator& evaluator, std::span<const std::string> allow_custom = {});

  Graph Import() &&;

  // The rest serves the nodes that IsStructural knows.
  Graph& graph() { return graph_; }
  int64_t opset() const { return opset_; }
  Item Find(const std::string& name) const;  // Nothing for an empty name.

  // Adds a graph inside a node, with `scope` before its names, and returns its outputs. The caller
  // will still need the items that it `holds`.
  Items AddGraph(const onnx::GraphProto& source, const std::string& scope, const Items& inputs,
                 const Items& holds = {});

  // The value of a tensor that the plan depends on, since it decides `what`.
  Tensor Decide(ValueId value, std::string_view what, const Items& holds = {});

  // The same if it follows from constants, or from small inputs whose values are at hand.
  std::optional<Tensor> DecideFromInputs(ValueId value, std::string_view what);

  // Runs `write`, which adds a body that is to serve for all values. If that cannot be, the graph
  // is left as it was, and this returns the reason.
  std::optional<std::string> TryBody(const std::function<void()>& write);

 private:
  // The names of the model's graph, or of one inside a node, which may hide outer ones.
  struct Scope {
    const onnx::GraphProto* source = nullptr;
    std::string prefix;
    Items holds;
    std::unordered_map<std::string, Item> names;
    int position = 0;  // Of the node that is being read.
  };

  void DefineInputs();
  void Define(const std::string& name, const Item& item);
  void AddNodes();
  void AddNode(const onnx::NodeProto& node);
  Items AddOperator(const onnx::NodeProto& node, const std::string& name);
  std::vector<ValueId> ReadInputs(const onnx::NodeProto& node, const OpDef& op,
                                  Attributes& attributes);
  void Measure(const OpDef& op, const std::string& name, std::vector<ValueId>& inputs,
               Attributes& attributes);
  std::string WhyNotFromInputs(const Ancestry& ancestry) const;
  Tensor ReadInput(ValueId input, std::string_view what) const;
  std::vector<ValueId> LiveValues(const Items& holds) const;
  void NoteDecided(ValueId value, const Tensor& tensor);

  const onnx::ModelProto& model_;
  const InputShapes& shapes_;
  std::filesystem::path folder_;
  const Evaluator& evaluator_;
  std::span<const std::string> allow_custom_;
  int64_t opset_;
  Graph graph_;
  std::string clash_;  // As in InputTypes.
  std::deque<Scope> scopes_;
  int bodies_ = 0;  // How many TryBody calls are under way.
  std::map<ValueId, Tensor> decided_;
  std::map<std::string, std::vector<ValueId>>
      measured_;  // By the measure, its inputs and its attributes.
};

}  // namespace partita
