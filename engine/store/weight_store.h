// A rank's weights, each held once and in the form in which products read it.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "engine/store/sharded_tensor.h"
#include "proto/plan.pb.h"
#include "proto/shard.h"

namespace partita {

// The constants that a rank has read from files, which all its plans share. It refers to them
// weakly, so each is freed with the last plan that uses it.
class WeightStore {
 public:
  // For each of the plan's tensors: this rank's shard if it is a constant, and else null.
  std::vector<Buffer> Load(const pb::Plan& plan, const std::vector<Shard>& shards);

  // The share of its bytes that the latest Load has read. Any thread may ask.
  double progress() const { return progress_; }

 private:
  std::atomic<double> progress_ = 0;
  std::map<std::string, std::weak_ptr<std::byte>> shards_;
};

// The same values in another form: dense, which has no name, or as panels. A Parameter's shard is
// replaced by this, so it too is held once.
ShardedTensor Repacked(const ShardedTensor& tensor, const std::string& packing);

}  // namespace partita
