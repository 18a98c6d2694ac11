// A tensor that is spread over the ranks, as one rank sees it.
#pragma once

#include <functional>
#include <string>

#include "collectives/communicator.h"
#include "tensor/layout.h"
#include "tensor/source.h"
#include "tensor/tensor.h"

namespace partita {

// Owns its shard, so it outlives the run and the plan that made it. Copies share the elements.
struct ShardedTensor {
  TensorType type;
  Layout layout;
  Box box;
  Buffer buffer;  // The box.
  std::string
      packing;  // Empty if that is dense, as all functions here want it. See weight_store.h.

  View view() const { return {type.dtype, buffer.get(), DenseWindow(box.shape)}; }
};

// Asks `feed` for this rank's box and no more.
ShardedTensor LoadShard(const TensorType& type, const Layout& layout, int rank, const Feed& feed);

// Collective. Fills `into` with the box that `wanted` gives for this rank. Each rank receives only
// what it lacks, from the ranks of its own repeat. The tensor is not partial.
void Collect(Communicator& comm, const ShardedTensor& tensor,
             const std::function<Box(int rank)>& wanted, const View& into);

// Collective. The same in another layout, outside any plan.
ShardedTensor Reshard(Communicator& comm, const ShardedTensor& tensor, const Layout& layout);

// Collective. The tensor whose rows are the ranks' `own`, in order, cut by rows over all ranks.
ShardedTensor JoinRows(Communicator& comm, const Tensor& own);

// Brings a tensor to rank 0 a few megabytes at a time, in row-major order, so that no rank holds it
// whole. Collective; `visit` is called on rank 0. Partial values are reduced on the way. If `visit`
// throws, rank 0 still receives the rest before it passes the error on, so that no rank is left
// waiting.
void GatherSlabs(Communicator& comm, const ShardedTensor& tensor,
                 const std::function<void(const Box& slab, const Tensor& values)>& visit);

}  // namespace partita
