#include "engine/tiles/stages.h"

#include <algorithm>
#include <utility>

#include "engine/kernels/scratch.h"
#include "engine/tiles/chain.h"
#include "engine/tiles/tiled_kernel.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

// Whether the member reads each position of an inner value just before it writes that position.
bool MayOverwrite(const Member& member, int inner) {
  const Operand& output = member.spec.outputs[0];
  for (size_t i = 0; i < member.spec.inputs.size(); ++i) {
    const Operand& input = member.spec.inputs[i];
    if (member.uses[i].inner == inner && (input.box.shape != output.box.shape ||
                                          SizeOf(input.whole.dtype) != SizeOf(output.whole.dtype)))
      return false;
  }
  return member.op->in_place;
}

// Only pointwise kernels write with strides, and those only rows of consecutive elements.
Kernel MakeMemberKernel(Member member) {
  const Window target = member.spec.outputs[0].window();
  if (IsDense(target) || (member.op->tiling == Tiling::kPointwise &&
                          RowWalk(target.shape, {target.strides}).step(0) == 1)) {
    return MakeKernel(member.spec);
  }
  const View dense = {member.spec.outputs[0].whole.dtype, nullptr, DenseWindow(target.shape)};
  member.spec.outputs[0].strides = dense.window.strides;
  return [=, kernel = MakeKernel(member.spec), output = member.spec.inputs.size()](
             Pointers data, const KernelContext& context) {
    const ScratchSpace scratch(dense.bytes());
    std::vector<std::byte*> redirected(data.begin(), data.end());
    redirected[output] = scratch.data();
    kernel(redirected, context);
    if (!context.running.last) return;
    Copy({dense.dtype, scratch.data(), dense.window}, {dense.dtype, data[output], target});
  };
}

}  // namespace

std::vector<Stage> StagesOf(const Nest& nest) {
  const auto nests = [&](const Member& member) {
    bool reduces = false;
    for (size_t l = 0; l < nest.blocks.size(); ++l) reduces = reduces || member.Reduces(l);
    return !member.is_product() && !reduces;
  };
  const auto joins = [&, has_product = nest.HasProduct()](const Stage& stage, const Member& next) {
    const auto members = std::span(nest.members).subspan(stage.first_member, stage.members);
    if (has_product) return nests(members.back()) && nests(next);
    return ExtendsChain({}, members.front()) && ExtendsChain(members, next);
  };
  std::vector<Stage> stages;
  size_t uses = 0;
  for (size_t m = 0; m < nest.members.size(); ++m) {
    if (m == 0 || !joins(stages.back(), nest.members[m]))
      stages.push_back({.first_member = m, .first_use = uses});
    ++stages.back().members;
    stages.back().uses += nest.members[m].uses.size();
    uses += nest.members[m].uses.size();
  }
  return stages;
}

Staging StagingOf(const Nest& nest) {
  Staging staging = {StagesOf(nest)};
  std::map<int, std::pair<size_t, size_t>> lives;  // The first and the last stage of each value.
  for (size_t s = 0; s < staging.stages.size(); ++s) {
    const Stage& stage = staging.stages[s];
    for (const Member& member :
         std::span(nest.members).subspan(stage.first_member, stage.members)) {
      for (const Use& use : member.uses) {
        if (use.inner != kOuter) lives.try_emplace(use.inner, s, s).first->second.second = s;
      }
    }
  }
  std::vector<int> holders;  // The latest value in each slot.
  for (size_t s = 0; s < staging.stages.size(); ++s) {
    const Stage& stage = staging.stages[s];
    for (const auto& [value, life] : lives) {
      // A chain writes its sum to memory even if nothing reads it, as that of a pinned node may be.
      const Member& last = nest.members[stage.last_member()];
      const bool is_sum = last.op->tiling == Tiling::kRows && last.uses.back().inner == value;
      if (life.first != s || (stage.members > 1 && life.second == s && !is_sum)) continue;
      auto slot = std::ranges::find_if(holders, [&](int held) {
        return stage.members == 1 && lives.at(held).second == s &&
               MayOverwrite(nest.members[stage.first_member], held);
      });
      if (slot == holders.end())
        slot = std::ranges::find_if(holders, [&](int held) { return lives.at(held).second < s; });
      if (slot == holders.end()) slot = holders.insert(slot, value);
      *slot = value;
      staging.slots[value] = static_cast<int>(slot - holders.begin());
    }
  }
  staging.slot_count = static_cast<int>(holders.size());
  return staging;
}

Kernel MakeStageKernel(const Nest& tile, const Staging& staging, const Stage& stage) {
  const auto members = std::span(tile.members).subspan(stage.first_member, stage.members);
  Nest part = {{members.begin(), members.end()}, tile.blocks};
  if (stage.members == 1) return MakeMemberKernel(part.members[0]);
  for (Member& member : part.members) {
    for (Use& use : member.uses) {
      if (staging.slots.contains(use.inner)) use.inner = kOuter;
    }
  }
  if (!tile.HasProduct()) return MakeChainKernel(part.members);
  return MakeTiledKernel(part, /*threads=*/1);
}

}  // namespace partita
