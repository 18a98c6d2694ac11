// Weights in the form in which a product reads them. Each form keeps the columns of the product's
// result apart, in groups that divide kWidestPanel, so a tile of those is a stretch of memory.
#pragma once

#include <string_view>

#include "engine/kernels/kernel.h"
#include "tensor/source.h"

namespace partita {

// A shard as a kernel's operand. Its strides tell only where a tile begins.
Operand PackedOperand(std::string_view packing, const TensorType& whole, const Box& box);

// Copies one row out of a table whose packing KeepsRowsReadable.
void UnpackRow(const Operand& table, std::byte* packed, int64_t row, std::byte* to);

using Allocator = std::function<Buffer(int64_t bytes)>;

// Asks `feed` for the tensor a slab at a time, so that it is never held twice. `by_columns` says
// that the feed has each column's elements together.
Buffer Pack(std::string_view packing, const TensorType& type, const Feed& feed, bool by_columns,
            const Allocator& allocate = Allocate);

// An input of a kernel in that form: as it is, or else packed for this call.
class PackedInput {
 public:
  PackedInput(std::string_view packing, const Operand& operand, std::byte* data);
  // For a window that is not packed.
  PackedInput(std::string_view packing, const View& values);

  const std::byte* data() const { return data_; }

 private:
  Buffer copy_;
  const std::byte* data_;
};

}  // namespace partita
