#include "engine/owners/shared.h"

#include <algorithm>

#include "engine/kernels/sort.h"
#include "engine/owners/sort.h"
#include "proto/codec.h"

namespace partita {
namespace {

// Each member finds its own extremes. The best of them win, and of those the first.
Kernel MakeSharedExtreme(Communicator& comm, const Group& group, const KernelSpec& spec) {
  return [&comm, group, find = MakeExtremeFinder(spec), empty = spec.inputs[0].box.empty(),
          lines = NumElements(spec.outputs[0].box.shape)](Pointers data,
                                                          const KernelContext& /*context*/) {
    const std::span places(reinterpret_cast<int64_t*>(data[1]), lines);
    std::vector<uint64_t> own(lines);
    if (!empty) find(data[0], places.data(), own.data());
    std::vector<uint64_t> best = own;
    ReduceWords(comm, group, Reduction::kMax, best);
    for (int64_t l = 0; l < lines; ++l)
      best[l] = empty || own[l] != best[l] ? UINT64_MAX : places[l];
    ReduceWords(comm, group, Reduction::kMin, best);
    std::ranges::copy(best, places.begin());
  };
}

}  // namespace

StepKernel MakeSharedKernel(Communicator& comm, const pb::Plan& plan,
                            const std::vector<Shard>& shards, const pb::Step& step) {
  const KernelSpec spec = SpecOf(plan, shards, step);
  const Group group(AxesOf(plan.ops(step.index()).exchange().group_axes()), comm.rank());
  const std::vector<int> operands = {step.inputs(0), step.outputs(0)};
  if (spec.op != "Sort") return {MakeSharedExtreme(comm, group, spec), operands};
  const Shard& output = shards[step.outputs(0)];
  Shape starts;
  for (const int member : group.ranks)
    starts.push_back(BoxOf(output.type.shape, output.layout, member)
                         .offset[IntAttribute(spec.attributes, "axis")]);
  return {MakeSharedSort(comm, group, spec, std::move(starts)), operands};
}

}  // namespace partita
