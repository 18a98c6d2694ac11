// Partita from C++: build or load a graph, pin strategies, plan, and run on the ranks of any MPI
// communicator. Every error is a std::runtime_error; what is collective throws on all ranks.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "partita/tensor.h"

#pragma GCC visibility push(default)

namespace partita::v1 {

// As in ONNX. Its inputs that only configure an operator, such as "axes", are attributes here.
using Attribute =
    std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;
using Attributes = std::map<std::string, Attribute>;

// For each operand, the number of pieces of each dimension.
using Strategy = std::vector<std::vector<int64_t>>;

// Values are known by their names.
class Graph {
 public:
  Graph();
  // An .onnx or .onnxtxt file. It is read when it is planned, and can only be pinned.
  static Graph Load(const std::string& path);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  // The first dimension of an input counts samples. A weight is an input that stays on the ranks.
  void Input(const std::string& name, DType dtype, const Shape& shape);
  void Weight(const std::string& name, DType dtype, const Shape& shape);
  // Adds an operator that `partita ops` lists. Its result has its name, and any others "name:1"...
  void Apply(const std::string& name, const std::string& op, const std::vector<std::string>& inputs,
             const Attributes& attributes = {});
  void Output(const std::string& name);

  // `match` is an operator's name, or a glob. The first pin that matches wins.
  void Pin(const std::string& match, const Strategy& in_strategy,
           const Strategy& out_strategy = {});
  void PinFromFile(const std::string& strategy_file);

 private:
  friend class Runtime;
  struct State;
  std::unique_ptr<State> state_;
};

using Tensors = std::map<std::string, Tensor>;

struct PlanOptions {
  std::string mode = "auto_parallel";
  std::string search_mode = "dynamic_programming";
  int64_t memory_limit = 0;  // Bytes of tensors for each rank; 0 for what the hosts have.
  std::string machine_file;
  bool fusion = true;
  std::vector<std::string> allow_custom;  // The folders from which a model may load code.
};

class Plan {
 public:
  // Collective. An input that is left out keeps its last value. Results stay sharded, and can be
  // the inputs of any plan of the same Runtime. An input that decides a shape or a branch of a
  // model must keep the values that the plan was compiled with.
  Tensors Run(const Tensors& inputs = {});

  std::string Table() const;
  std::string Json() const;

 private:
  friend class Runtime;
  struct State;
  explicit Plan(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

// The PARTITA_* variables set its threads, time-out and logs.
class Runtime {
 public:
  // Any planning option, by its key in Python's context: {{"graph_kernel_flags", "--opt_level=1"}}.
  using Settings = std::map<std::string, std::string>;

  // Collective. Each process of `comm` is a rank, on a private duplicate of it.
  explicit Runtime(MPI_Comm comm) : Runtime(OfHandle(MPI_Comm_c2f(comm))) {}
  // Ranks as threads of this process, with no use of MPI.
  static Runtime OnThreads(int ranks);

  int size() const;

  // Collective. Every process gives the same graph, and the same tensor for each input and weight.
  Plan Compile(const Graph& graph, const Tensors& inputs, const PlanOptions& options = {}) const;
  // Where both set an option, `settings` wins.
  Plan Compile(const Graph& graph, const Tensors& inputs, const PlanOptions& options,
               const Settings& settings) const;

 private:
  struct State;
  explicit Runtime(std::shared_ptr<State> state) : state_(std::move(state)) {}
  static Runtime OfHandle(MPI_Fint comm);

  std::shared_ptr<State> state_;
};

}  // namespace partita::v1

#pragma GCC visibility pop
