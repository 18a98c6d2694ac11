// The inner loops of Gather and SumAt for dense operands and indices of 32 or 64 bits.
#pragma once

#include "engine/kernels/kernel.h"
#include "tensor/error.h"

namespace partita {

// The table's shard is [outer, held, row], and the slices are [outer, indices, row].
struct RowLookup {
  DType dtype = DType::kFloat32;
  DType index_dtype = DType::kInt64;
  int64_t outer = 1;
  int64_t indices = 0;
  int64_t row = 1;    // Its elements.
  int64_t rows = 0;   // Of the whole table,
  int64_t first = 0;  // of which the shard has `held` from this one on.
  int64_t held = 0;
  bool checks = true;  // An index that is out of range throws InputError, and is not just skipped.
};

RowLookup RowLookupOf(const TensorType& table, const Box& box, size_t axis,
                      const TensorType& indices);

// From the table and the indices to the slices, with zeros for the rows that the shard lacks.
void TakeRows(const RowLookup& lookup, Pointers data);

// From the slices and the indices to the table.
void SumRows(const RowLookup& lookup, Pointers data);

inline int64_t FromTheFront(int64_t index, int64_t rows) {
  return index < 0 ? index + rows : index;
}

template <typename Index>
[[noreturn]] void ThrowOutOfRange(Index index, int64_t rows) {
  throw InputError("index {} is out of range for a dimension of size {}", index, rows);
}

}  // namespace partita
