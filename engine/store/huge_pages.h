// Memory for weights that are each smaller than a huge page. Side by side they can still share such
// pages, and a product that streams them then needs no page walk every 4 KiB.
#pragma once

#include <cstdint>

#include "tensor/tensor.h"

namespace partita {

class HugePages {
 public:
  // The buffer may outlive this object. Freeing it gives its own pages back to the system.
  Buffer Take(int64_t bytes);

 private:
  Buffer chunk_;
  int64_t used_ = 0;   // Of the chunk.
  int64_t asked_ = 0;  // In all.
};

}  // namespace partita
