// One rank's part of each tensor of a plan.
#pragma once

#include <vector>

#include "proto/plan.pb.h"
#include "tensor/layout.h"
#include "tensor/view.h"

namespace partita {

struct Shard {
  TensorType type;  // Of the whole tensor.
  Layout layout;
  Box box;
  int base = 0;  // The tensor whose memory it is in.
  Window window;
  std::string packing;  // Empty, or as in graph/define/packings.h.

  int64_t bytes() const { return NumElements(box.shape) * SizeOf(type.dtype); }
};

// Derives the boxes from the layouts, and follows views and slices to their windows.
std::vector<Shard> ShardsOf(const pb::Plan& plan, int rank);

}  // namespace partita
