// A tensor as a user's program sees it: one value, wherever its elements are.
#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/store/sharded_tensor.h"
#include "launch/runtime/local_ranks.h"

namespace partita {

using SharedRanks = std::shared_ptr<LocalRanks>;

// A tensor never changes, unless a plan is given it to overwrite, and its copies share their
// elements. It is in one of three states: not read yet, whole in this process, or sharded over
// ranks. Methods marked as collective are so only if those ranks span processes.
class GlobalTensor {
 public:
  explicit GlobalTensor(const Tensor& whole);
  // `digest` stands for the values when processes compare their tensors.
  GlobalTensor(const TensorType& type, Feed feed, uint64_t digest);
  // With a shard for each local rank. On a single rank, that is a whole tensor.
  GlobalTensor(const SharedRanks& ranks, std::vector<ShardedTensor> shards, uint64_t digest);

  // Reads only the header. The file must not change until it has been read.
  static GlobalTensor FromFile(const std::filesystem::path& path, const std::string& name = "");

  // The same for tensors whose places are known, such as a model's weights.
  static std::vector<GlobalTensor> FromSources(const std::vector<Source>& sources);

  const TensorType& type() const { return state_->type; }
  bool unread() const { return state_->feed != nullptr; }
  const SharedRanks& ranks() const { return state_->ranks; }  // Null unless it is sharded.
  bool spans_processes() const { return ranks() && ranks()->spans_processes(); }
  // Dense. Those of a packed tensor are copies, and it stays packed.
  std::vector<ShardedTensor> shards() const;
  ShardedTensor shard(size_t slot) const;
  const Box& box(size_t slot) const { return state_->shards.at(slot).box; }
  Layout layout() const {
    return unread() ? WholeLayout(type().shape.size()) : state_->shards[0].layout;
  }
  // Equal on processes that have the same tensor.
  uint64_t digest() const;

  bool LiesAs(const SharedRanks& ranks, const Layout& layout) const;

  // Collective. A shard for each local rank, for one run: it may be a part of this tensor's memory.
  // If the tensor lies so already, it takes that `packing` (see weight_store.h) and keeps it.
  std::vector<ShardedTensor> Lend(const SharedRanks& ranks, const Layout& layout,
                                  const std::string& packing) const;
  // Collective. The same value in shards of its own. `name` is for messages.
  GlobalTensor Place(const SharedRanks& ranks, const Layout& layout, const std::string& name) const;
  // Of a tensor that has not been read: the one that has, along each dimension, these spans one
  // after another. It has not been read either, and reads no more than those.
  GlobalTensor Part(const std::vector<std::vector<Span>>& spans) const;
  // The same shards, each in memory that nothing else refers to.
  GlobalTensor Unshared() const;

  // Collective. The tensor whose rows are every process's own, in the order of their ranks.
  GlobalTensor JoinRows(const SharedRanks& ranks) const;

  // Fills `into` with a box if that needs no other rank, and returns whether it has.
  bool Peek(const Box& box, const View& into) const;

  // Collective. A copy of one box, or of the whole tensor.
  Tensor Read(const Box& box) const;
  Tensor Read() const { return Read(WholeBox(type().shape)); }

 private:
  struct State {
    TensorType type;
    Feed feed;
    SharedRanks ranks;
    std::vector<ShardedTensor> shards;
    std::mutex repacking;            // Guards the shards' buffers and packings.
    std::optional<uint64_t> digest;  // A whole tensor's is computed when it is first asked for.
    std::once_flag digested;
  };

  void AgreeTo(const std::string& does) const;
  void ReadHere(const Box& box, const View& into) const;
  std::vector<ShardedTensor> Shards(const SharedRanks& ranks, const Layout& layout,
                                    bool borrow) const;

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// The words for a digest of values in a Claim.
std::string ValuesFact(uint64_t digest);

// All that a plan for `ranks` depends on: the type, and how the tensor lies on them.
std::string SignatureOf(const GlobalTensor& tensor, const LocalRanks& ranks);

}  // namespace partita
