#include "engine/constant_cache.h"

#include "engine/sharded_tensor.h"
#include "graph/tensor/file.h"
#include "proto/codec.h"

namespace partita {

Buffer ConstantCache::Load(const pb::Tensor& constant, int rank) {
  const auto read = [&] {
    return LoadShard(TypeOf(constant), LayoutOf(constant), rank, FeedFrom(SourceOf(constant)))
        .buffer;
  };
  const std::string& path = constant.source().path();
  if (path.empty()) return read();
  std::weak_ptr<std::byte>& known = shards_[InputFile(path).stamp() + constant.SerializeAsString()];
  Buffer shard = known.lock();
  if (!shard) known = shard = read();
  return shard;
}

}  // namespace partita
