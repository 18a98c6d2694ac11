// A pipeline's own tensors, which its parts take and give, and the links between them.
#pragma once

#include <map>
#include <tuple>

#include "planner/pipeline/chain.h"
#include "planner/pipeline/teams.h"
#include "proto/plan.pb.h"

namespace partita {

// Tensors are named by their index in the plan. The layouts that the methods take are those that a
// stage's plans see: they have no team.
class Slots {
 public:
  Slots(const Chain& chain, const Graph& micro, const std::vector<Site>& sites,
        const PlanOptions& options, pb::Plan& plan);

  pb::Tensor& tensor(int slot) { return *plan_.mutable_tensors(slot); }
  Layout LayoutInStage(int slot) const;
  bool IsOn(int slot, int stage) const;

  // For a result of a part, which runs once or for `each` micro-batch. It stands for the value from
  // now on, within the stage and unless it holds terms also beyond.
  int AddResult(ValueId value, int stage, const Layout& layout, bool each);
  // The same in the memory of an input.
  int AddOverwrite(ValueId value, int input);
  // The value on this stage, for a part that runs once or for `each` micro-batch. If it has to be
  // fetched, it arrives in or near the layout `wanted`.
  int Obtain(ValueId value, int stage, const Layout& wanted, bool each);
  // The tensor in which the caller passes a kept input, if any stage has asked for it yet.
  std::optional<int> HomeOf(size_t input) const;

  // Adds the port for one of the graph's outputs. `written` is set if a part overwrites its input.
  void AddOutput(const GraphOutput& output, std::optional<int> written);

 private:
  int Add(ValueId value, const TensorType& type, Layout layout, const Team& team,
          pb::Tensor::Storage storage = pb::Tensor::arena);
  int AddEach(ValueId value, int stage, const Layout& layout);
  int Linked(int from, int to, bool commits = false);
  int Loaded(ValueId value, int stage, const Layout& wanted);
  int PortFor(size_t input, const Layout& layout, const Team& team);
  int Fetched(ValueId value, int stage, const Layout& wanted, bool each);
  // The value as it is after the last micro-batch, on the stage that makes it.
  int Finished(ValueId value);
  Layout ForWholeBatch(ValueId value, Layout layout) const;

  const Chain& chain_;
  const Graph& whole_;
  const Graph& micro_;
  const std::vector<Site>& sites_;
  const PlanOptions& options_;
  pb::Plan& plan_;
  std::map<ValueId, int> made_;
  std::map<ValueId, int> terms_;   // The totals whose terms the ranks of a stage hold.
  std::map<ValueId, int> joined_;  // By the micro-batches' value.
  std::map<std::tuple<ValueId, int, bool>, int> obtained_;
  std::map<std::pair<size_t, int>, int> on_stage_;  // By input and stage.
  std::map<size_t, int> homes_;
};

}  // namespace partita
