#include "engine/pipeline/holdings.h"

#include <algorithm>

#include "proto/codec.h"
#include "proto/pipeline.h"

namespace partita {

Holdings::Holdings(const pb::Plan& plan, int rank)
    : plan_(plan), rank_(rank), pools_(plan.tensors_size()), held_(plan.tensors_size()) {
  shards_[0] = shards_[1] = ShardsOf(plan, rank);
  for (int t = 0; t < plan.pipeline().smaller_tensors_size(); ++t) {
    Shard& shard = shards_[1][t];
    shard.type = TypeOf(plan.pipeline().smaller_tensors(t));
    shard.layout = LayoutOf(plan.pipeline().smaller_tensors(t));
    shard.box = BoxOf(shard.type.shape, shard.layout, rank);
  }
}

const Shard& Holdings::ShardOf(int tensor, int micro_batch) const {
  return shards_[plan_.tensors(tensor).each() ? FormOf(plan_, micro_batch) : 0][tensor];
}

int64_t Holdings::RoomFor(int tensor) const {
  return IsHere(tensor) ? std::max(shards_[0][tensor].bytes(), shards_[1][tensor].bytes()) : 0;
}

const Buffer& Holdings::MemoryOf(int tensor, int micro_batch) {
  const pb::Tensor& described = plan_.tensors(tensor);
  if (described.storage() == pb::Tensor::overwrite) return MemoryOf(described.base(), 0);
  const auto [held, added] = held_[tensor].try_emplace(KeyOf(tensor, micro_batch));
  if (!added) return held->second;
  std::vector<Buffer>& pool = pools_[tensor];
  const auto free = std::ranges::find(pool, 1, &Buffer::use_count);
  if (free != pool.end()) return held->second = *free;
  if (described.storage() == pb::Tensor::output) pool.clear();  // The caller has kept it.
  return held->second = pool.emplace_back(Allocate(RoomFor(tensor)));
}

View Holdings::ViewOf(int tensor, int micro_batch) {
  const Shard& shard = ShardOf(tensor, micro_batch);
  return {shard.type.dtype, MemoryOf(tensor, micro_batch).get(), DenseWindow(shard.box.shape)};
}

void Holdings::ReleaseAll() {
  for (int t = 0; t < plan_.tensors_size(); ++t) {
    if (plan_.tensors(t).storage() != pb::Tensor::constant) held_[t].clear();
  }
}

int64_t Holdings::bytes() const {
  int64_t bytes = 0;
  for (int t = 0; t < plan_.tensors_size(); ++t)
    bytes += RoomFor(t) * (IsResident(plan_.tensors(t)) ? 1 : std::ssize(pools_[t]));
  return bytes;
}

}  // namespace partita
