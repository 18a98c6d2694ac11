// Plans and runs small programs on threads.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "engine/store/sharded_tensor.h"
#include "graph/graph.h"
#include "planner/planner.h"
#include "proto/codec.h"

namespace partita {

using Inputs = std::map<std::string, Tensor>;
using Floats = std::vector<float>;

// A graph from ONNX text with no header, such as "(float[4] x) => (y) { y = Relu(x) }".
Graph Parse(const std::string& text);

StrategyEntry Pinned(const std::string& match, const std::vector<Shape>& in,
                     const std::vector<Shape>& out = {});

// A pin that cuts one factor of the node, and nothing else.
StrategyEntry CutFactor(const Node& node, size_t factor, int64_t pieces);

pb::Plan PlanOf(const Graph& graph, const PlanOptions& options);
// In semi_auto_parallel.
pb::Plan PlanOf(const Graph& graph, int ranks, const std::vector<StrategyEntry>& pins = {});

// The whole tensor, on rank 0. Other ranks get an empty one. Collective.
Tensor GatherWhole(Communicator& comm, const ShardedTensor& tensor);

struct Outcome {
  std::vector<Tensor> outputs;
  std::vector<int64_t> received;  // By each rank.
  std::vector<int64_t> memory;
};

// Inputs that are not given are random. Memory starts out poisoned. Expects what holds for every
// plan: that bytes and memory are as planned, and that the repeats of a shard are identical.
Outcome Execute(const pb::Plan& plan, const Inputs& inputs = {}, int threads = 1);

// Expects the plan's outputs to be those of `graph` on one rank, unfused.
Outcome ExpectAsUnsharded(const Graph& graph, const pb::Plan& plan, const Inputs& inputs = {});

Tensor FloatTensor(const Shape& shape, const Floats& values);
Tensor Arange(const Shape& shape, float first = 0);
Tensor Ones(const Shape& shape, DType dtype = DType::kFloat32);

std::vector<std::string> TransferKinds(const pb::Plan& plan);

// The message of the InputError that `action` throws.
std::string ErrorOf(const std::function<void()>& action);

// A folder that is removed with the object.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& path() const { return path_; }
  std::string Write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

}  // namespace partita
