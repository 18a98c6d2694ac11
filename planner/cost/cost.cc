#include "planner/cost/cost.h"

namespace partita {
namespace {

Types LargestShards(const Graph& graph, const std::vector<ValueId>& values,
                    const std::vector<Layout>& layouts) {
  Types types = graph.types(values);
  for (size_t i = 0; i < types.size(); ++i)
    types[i].shape = LargestShard(types[i].shape, layouts[i]);
  return types;
}

}  // namespace

double KernelSeconds(const Machine& machine, const Graph& graph, const Node& node,
                     const Placement& placement) {
  if (node.op->view != nullptr) return 0;
  const Work work = WorkOf(*node.op, LargestShards(graph, node.inputs, placement.inputs),
                           LargestShards(graph, node.outputs, placement.computed));
  return machine.kernel_seconds + (work.matrix_flops / machine.matrix_flops_per_second) +
         (work.vector_ops / machine.vector_ops_per_second) +
         (work.bytes / machine.memory_bytes_per_second);
}

double HopSeconds(const Machine& machine, const TensorType& type, const Hop& hop) {
  if (hop.pattern == Pattern::kSlice) return 0;
  const double members = CountOf(hop.group);
  double bytes =
      static_cast<double>(TensorType{type.dtype, LargestShard(type.shape, hop.to)}.bytes());
  if (hop.pattern == Pattern::kReduceScatter) bytes *= members - 1;
  if (hop.pattern == Pattern::kAllReduce) bytes *= 2 * (members - 1) / members;
  const Link& link = machine.within_host;
  return (link.latency_seconds * (members - 1)) + (bytes / link.bytes_per_second);
}

}  // namespace partita
