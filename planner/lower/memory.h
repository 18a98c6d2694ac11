// Where a plan's tensors live.
#pragma once

#include <climits>
#include <vector>

#include "proto/plan.pb.h"

namespace partita {

// The steps that write a tensor's memory first and touch it last, through any alias; -1 for none.
// The steps of a fusion all count, whichever of them does it.
struct Lifetime {
  int first = -1;
  int last = -1;
};

// What a loop reads from before its start lives to its end. Only the steps before `end` count.
std::vector<Lifetime> LifetimesOf(const pb::Plan& plan, int end = INT_MAX);

// For each step, the bytes of the intermediates that are alive in it.
std::vector<int64_t> BytesAlive(const pb::Plan& plan);
// The intermediates that are alive in the step where those bytes are most.
std::vector<int> AliveAtPeak(const pb::Plan& plan);

// Whether the step that writes `output` may do so over the memory of `base`: it is the last to
// read that, and has read each position when it writes it.
bool CanTakeOver(const pb::Plan& plan, const std::vector<Lifetime>& lifetimes, int output,
                 int base);

// Lets each state of a loop that can be so be computed in its own memory. The others have two
// places, which trade roles after each turn.
void CarryInPlace(pb::Plan& plan);

// Gives each intermediate an offset, such that those alive at one step do not overlap, and sets the
// plan's arena and peak sizes. Offsets fit the largest shards, and are the same on every rank.
void PlaceInArena(pb::Plan& plan);

}  // namespace partita
