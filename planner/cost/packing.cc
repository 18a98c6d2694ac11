#include "planner/cost/packing.h"

#include <ranges>

#include "graph/define/packings.h"
#include "graph/passes/access.h"
#include "proto/codec.h"
#include "proto/shard.h"

namespace partita {
namespace {

// Panels are multiplied by rows of consecutive elements. Any other left operand must be copied.
bool HasConsecutiveRows(const Window& window) {
  return window.shape.back() == 1 || window.strides.back() == 1;
}

// A Parameter can be read and set, so it takes only the form that can be undone.
std::string_view WantedByKernel(const Graph& graph, const pb::Step& step, int input,
                                const std::vector<Shard>& shards) {
  const Node& node = graph.nodes[step.index()];
  if (node.op->packing == nullptr) return "";
  Types types;
  for (const int t : step.inputs()) types.push_back({shards[t].type.dtype, shards[t].box.shape});
  const std::string_view form = node.op->packing(input, types, node.attributes);
  if (form != kPanels) return graph.values[node.inputs[input]].constant ? form : "";
  return IsHalf(types[1].dtype) || HasConsecutiveRows(shards[step.inputs(0)].window) ? form : "";
}

}  // namespace

void MarkPacked(const Graph& graph, pb::Plan& plan) {
  const std::vector<Shard> largest = ShardsOf(plan, plan.ranks() - 1);
  std::vector<std::optional<std::string_view>> wanted(plan.tensors_size());
  std::vector<int> tables;  // A lookup takes the form that the other readers want, if it can.
  for (const pb::Step& step : std::views::reverse(plan.steps())) {
    for (int i = 0; i < step.inputs_size(); ++i) {
      const int tensor = step.inputs(i);
      if (step.kind() == pb::Step::kernel && LooksUpRows(graph.nodes[step.index()], i) &&
          !plan.ops(step.index()).has_exchange() &&
          plan.tensors(tensor).storage() != pb::Tensor::alias) {
        tables.push_back(tensor);
        continue;
      }
      std::string_view form;
      if (step.kind() == pb::Step::kernel) {
        form = WantedByKernel(graph, step, i, largest);
      } else if (step.kind() == pb::Step::view && wanted[step.outputs(0)] == kPanels &&
                 IsTransposition(graph.nodes[step.index()], largest[tensor].type.shape,
                                 largest[step.outputs(0)].type.shape)) {
        form = kTurnedPanels;
      }
      if (!form.empty() && plan.tensors(tensor).storage() == pb::Tensor::input &&
          !graph.values[graph.nodes[step.index()].inputs[i]].steady) {
        form = "";
      }
      wanted[tensor] = wanted[tensor].value_or(form) == form ? form : "";
    }
  }
  for (const int table : tables) {
    if (!KeepsRowsReadable(wanted[table].value_or(""), largest[table].type.shape.size()))
      wanted[table] = "";
  }
  for (int t = 0; t < plan.tensors_size(); ++t) {
    pb::Tensor& tensor = *plan.mutable_tensors(t);
    const bool loaded =
        tensor.storage() == pb::Tensor::constant || tensor.storage() == pb::Tensor::input;
    const bool turned =
        tensor.storage() == pb::Tensor::alias && plan.tensors(tensor.base()).packed();
    if (loaded || turned) tensor.set_packing(std::string(wanted[t].value_or("")));
    tensor.set_packed(!tensor.packing().empty());
  }
}

}  // namespace partita
