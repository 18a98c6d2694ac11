// One rank's shards of a pipeline's own tensors.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "engine/store/sharded_tensor.h"
#include "proto/shard.h"

namespace partita {

// A tensor that each micro-batch has for itself takes turns in a few buffers. Where a method takes
// a micro-batch, any will do for the other tensors.
class Holdings {
 public:
  Holdings(const pb::Plan& plan, int rank);

  const std::vector<Shard>& shards() const { return shards_[0]; }
  const Shard& ShardOf(int tensor, int micro_batch) const;
  bool IsHere(int tensor) const { return shards_[0][tensor].layout.team.Has(rank_); }

  // Finds memory for it, unless it has some.
  const Buffer& MemoryOf(int tensor, int micro_batch);
  View ViewOf(int tensor, int micro_batch);
  void Set(int tensor, Buffer memory) { held_[tensor][0] = std::move(memory); }
  // Its memory is used again once nothing else refers to it.
  void Release(int tensor, int micro_batch) { held_[tensor].erase(KeyOf(tensor, micro_batch)); }
  // All but the constants.
  void ReleaseAll();

  int64_t bytes() const;

 private:
  int KeyOf(int tensor, int micro_batch) const {
    return plan_.tensors(tensor).each() ? micro_batch : 0;
  }
  int64_t RoomFor(int tensor) const;

  const pb::Plan& plan_;
  int rank_;
  std::array<std::vector<Shard>, 2> shards_;  // For the larger and the smaller micro-batches.
  std::vector<std::vector<Buffer>> pools_;
  std::vector<std::map<int, Buffer>> held_;
};

}  // namespace partita
