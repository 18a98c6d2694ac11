#include "planner/lower/memory.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "graph/define/op.h"
#include "planner/lower/arena.h"
#include "proto/codec.h"

namespace partita {
namespace {

// A stretch of the arena, used by one intermediate and then by those that take it over.
struct Block {
  int64_t bytes = 0;
  Lifetime life;
  std::vector<int> tensors;
};

bool WorksInPlace(const pb::Plan& plan, const pb::Step& step, int base) {
  if (step.kind() == pb::Step::kernel) {
    const OpDef& op = *FindOp(plan.ops(step.index()).type());
    const auto is_base = [&](int input) { return BaseOf(plan, input) == base; };
    return op.in_place ||
           (op.patches && std::none_of(step.inputs().begin() + 1, step.inputs().end(), is_base));
  }
  return step.kind() == pb::Step::transfer &&
         plan.transfers(step.index()).kind() == pb::Transfer::all_reduce;
}

std::vector<Block> BlocksOf(const pb::Plan& plan) {
  const std::vector<Lifetime> lifetimes = LifetimesOf(plan);
  std::vector<Block> blocks;
  std::vector<size_t> block_of(plan.tensors_size());
  const auto donor_for = [&](int output) -> std::optional<int> {
    const auto [first, last] = StepsRunWith(plan, lifetimes[output].first);
    for (int s = first; s <= last; ++s) {
      for (const int input : plan.steps(s).inputs()) {
        const int base = BaseOf(plan, input);
        if (plan.tensors(base).storage() == pb::Tensor::arena &&
            CanTakeOver(plan, lifetimes, output, base) &&
            blocks[block_of[base]].tensors.back() == base) {
          return base;
        }
      }
    }
    return std::nullopt;
  };
  for (const pb::Step& step : plan.steps()) {
    for (const int output : step.outputs()) {
      if (plan.tensors(output).storage() != pb::Tensor::arena) continue;
      const std::optional<int> donor = donor_for(output);
      if (!donor) {
        const int64_t bytes = LargestShardBytes(plan.tensors(output));
        block_of[output] = blocks.size();
        blocks.push_back({RoundUp(bytes, kAlignment), lifetimes[output]});
      } else {
        block_of[output] = block_of[*donor];
      }
      blocks[block_of[output]].tensors.push_back(output);
      blocks[block_of[output]].life.last = lifetimes[output].last;
    }
  }
  return blocks;
}

// A state's next value counts from the start too, since the two trade places.
void LastThroughLoop(const pb::Step& end, const Lifetime& loop, std::vector<Lifetime>& lifetimes) {
  for (const int carried : end.inputs())
    lifetimes[carried].first = std::min(lifetimes[carried].first, loop.first);
  for (Lifetime& life : lifetimes) {
    if (life.first < loop.first && life.last >= loop.first) life.last = loop.last;
  }
}

}  // namespace

std::vector<Lifetime> LifetimesOf(const pb::Plan& plan, int end) {
  std::vector<Lifetime> lifetimes(plan.tensors_size());
  Lifetime together;
  std::vector<int> starts;
  for (int s = 0; s < std::min(plan.steps_size(), end); ++s) {
    if (s > together.last) std::tie(together.first, together.last) = StepsRunWith(plan, s);
    const int ends_before = plan.steps(s).ends_before();
    // A transfer in the background holds its memory into the step that waits for it. One that is
    // waited for at the plan's end holds it beyond the last step.
    int until = together.last;
    if (ends_before > 0)
      until =
          ends_before < plan.steps_size() ? StepsRunWith(plan, ends_before).second : ends_before;
    for (const int input : plan.steps(s).inputs()) {
      int& last = lifetimes[BaseOf(plan, input)].last;
      last = std::max(last, until);
    }
    for (const int output : plan.steps(s).outputs()) {
      // A transfer may write a part of a later kernel's output.
      const bool transfers = plan.steps(s).kind() == pb::Step::transfer;
      Lifetime& life = lifetimes[transfers ? BaseOf(plan, output) : output];
      life = {life.first < 0 ? together.first : life.first, std::max(life.last, until)};
    }
    if (plan.steps(s).kind() == pb::Step::start) starts.push_back(s);
    if (plan.steps(s).kind() != pb::Step::end) continue;
    LastThroughLoop(plan.steps(s), {starts.back(), s}, lifetimes);
    starts.pop_back();
  }
  return lifetimes;
}

std::vector<int64_t> BytesAlive(const pb::Plan& plan) {
  std::vector<int64_t> alive(plan.steps_size() + 2);
  for (const Block& block : BlocksOf(plan)) {
    alive[block.life.first] += block.bytes;
    alive[block.life.last + 1] -= block.bytes;
  }
  std::partial_sum(alive.begin(), alive.end(), alive.begin());
  alive.resize(plan.steps_size());
  return alive;
}

std::vector<int> AliveAtPeak(const pb::Plan& plan) {
  const std::vector<Lifetime> lifetimes = LifetimesOf(plan);
  const std::vector<int64_t> alive = BytesAlive(plan);
  const auto step = std::ranges::max_element(alive) - alive.begin();
  std::vector<int> intermediates;
  for (int t = 0; t < plan.tensors_size(); ++t) {
    if (plan.tensors(t).storage() == pb::Tensor::arena && lifetimes[t].first <= step &&
        step <= lifetimes[t].last)
      intermediates.push_back(t);
  }
  return intermediates;
}

bool CanTakeOver(const pb::Plan& plan, const std::vector<Lifetime>& lifetimes, int output,
                 int base) {
  const auto [first, last] = StepsRunWith(plan, lifetimes[output].first);
  int writer = first;
  while (writer <= last && plan.steps(writer).outputs(0) != output) ++writer;
  if (lifetimes[base].last != last || lifetimes[base].first >= first || writer > last ||
      !WorksInPlace(plan, plan.steps(writer), base)) {
    return false;
  }
  const TensorType result = TypeOf(plan.tensors(output));
  const auto tile = LoopDims(plan.steps(writer), plan.steps(writer).inputs_size());

  for (int s = first; s <= last; ++s) {
    for (int i = 0; i < plan.steps(s).inputs_size(); ++i) {
      const int input = plan.steps(s).inputs(i);
      if (BaseOf(plan, input) != base) continue;
      const TensorType operand = TypeOf(plan.tensors(input));
      if (s > writer || (input != base && !plan.tensors(input).fills_base()) ||
          operand.shape != result.shape || SizeOf(operand.dtype) != SizeOf(result.dtype) ||
          !std::ranges::equal(LoopDims(plan.steps(s), i), tile)) {
        return false;
      }
    }
  }
  return true;
}

void CarryInPlace(pb::Plan& plan) {
  for (int s = 0; s < plan.steps_size(); ++s) {
    const pb::Step& end = plan.steps(s);
    if (end.kind() != pb::Step::end) continue;
    const std::vector<Lifetime> lifetimes = LifetimesOf(plan, s);
    for (int i = 0; i < end.inputs_size(); i += 2) {
      const int state = end.inputs(i);
      const int next = end.inputs(i + 1);
      if (lifetimes[state].last >= lifetimes[next].first &&
          !CanTakeOver(plan, lifetimes, next, state))
        continue;
      plan.mutable_tensors(next)->set_storage(pb::Tensor::carried);
      plan.mutable_tensors(next)->set_base(state);
    }
  }
}

// The largest blocks go first, each at the lowest offset that is free for all its life.
void PlaceInArena(pb::Plan& plan) {
  std::vector<Block> blocks = BlocksOf(plan);
  std::ranges::stable_sort(blocks, std::greater(), &Block::bytes);
  Arena arena(plan.steps_size() + 1);
  for (const Block& block : blocks) {
    const int64_t offset = arena.Place(block.bytes, block.life.first, block.life.last);
    for (const int tensor : block.tensors) plan.mutable_tensors(tensor)->set_arena_offset(offset);
  }
  int64_t peak = arena.bytes() + KernelMemoryBytes(plan);
  for (const pb::Tensor& tensor : plan.tensors()) {
    if (IsResident(tensor)) peak += LargestShardBytes(tensor);
  }
  plan.set_arena_bytes(arena.bytes());
  plan.set_peak_memory_bytes(peak);
}

}  // namespace partita
