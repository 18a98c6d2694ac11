// Appends tensors and steps to a Plan, and keeps track of which tensors are views.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "graph/graph.h"
#include "planner/cost/machine.h"
#include "planner/redistribution.h"
#include "proto/plan.pb.h"

namespace partita {

// What a plan records of a hop, besides its layouts.
struct Errand {
  double seconds = 0;
  int op = -1;              // The operator that causes it.
  std::optional<int> into;  // The output of a kernel that would only copy what the hop delivers.
  double turns = 1;
};

// Tensors are named by their index in the plan.
class PlanBuilder {
 public:
  PlanBuilder(int ranks, const Machine& machine);

  pb::Plan& plan() { return plan_; }
  pb::Tensor& tensor(int index) { return *plan_.mutable_tensors(index); }

  int AddTensor(const std::string& name, const TensorType& type, const Layout& layout,
                pb::Tensor::Storage storage = pb::Tensor::arena);
  void AddStep(pb::Step::Kind kind, int index, const std::vector<int>& inputs,
               const std::vector<int>& outputs);

  // These add the steps that make a tensor from `input`, and return it.
  int AddCopy(int input);
  int MakeDense(int input) { return dense_[input] ? input : AddCopy(input); }
  int AddView(int op, const Node& node, int input, const Value& output, const Layout& layout);
  int AddHop(int input, const Hop& hop, const Errand& errand);
  int AddSlice(int input, const Hop& hop);

 private:
  struct Traffic {
    int64_t elements;
    int receivers;
  };

  Traffic TrafficOf(const Shape& shape, const Hop& hop);
  int AddPartOf(int whole, int input, const Layout& layout);
  int AddAlias(int input, const std::string& name, const TensorType& type, const Layout& layout,
               bool dense, bool all_elements);

  const Machine& machine_;
  pb::Plan plan_;
  std::map<std::tuple<Shape, Layout, Layout>, Traffic> traffic_;
  std::vector<bool> dense_;  // Whether the tensor is known to be dense on every rank.
};

}  // namespace partita
