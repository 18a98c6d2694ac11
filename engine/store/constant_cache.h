// Lets the plans of one model, for inputs of different shapes, share the weights that they load.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "proto/plan.pb.h"
#include "proto/shard.h"
#include "tensor/tensor.h"

namespace partita {

// The cache of one rank. It holds weak references, so a shard is freed with the last plan that uses
// it.
class ConstantCache {
 public:
  Buffer Load(const pb::Tensor& constant, const Shard& shard);

 private:
  std::map<std::string, std::weak_ptr<std::byte>> shards_;
};

}  // namespace partita
