// Lets the plans of one model, for inputs of different shapes, share the weights that they load.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "proto/plan.pb.h"
#include "proto/shard.h"
#include "tensor/tensor.h"

namespace partita {

// For one rank. It keeps no shard alive.
class ConstantCache {
 public:
  Buffer Load(const pb::Tensor& constant, const Shard& shard);

 private:
  std::map<std::string, std::weak_ptr<std::byte>> shards_;
};

}  // namespace partita
