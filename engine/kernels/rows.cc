#include "engine/kernels/rows.h"

#include <algorithm>
#include <cstring>

#include "tensor/reduction.h"

namespace partita {
namespace {

// Calls `held(slice, row)` for each index that picks a row of the shard, and else `lacking(slice)`.
// Both count rows.
template <typename Index, typename Held, typename Lacking>
void ForEachIndexOf(const RowLookup lookup, const Index* indices, Held held, Lacking lacking) {
  for (int64_t o = 0; o < lookup.outer; ++o) {
    for (int64_t i = 0; i < lookup.indices; ++i) {
      const int64_t row = FromTheFront(indices[i], lookup.rows);
      if (static_cast<uint64_t>(row - lookup.first) < static_cast<uint64_t>(lookup.held)) {
        held((o * lookup.indices) + i, (o * lookup.held) + row - lookup.first);
      } else {
        if (lookup.checks && (row < 0 || row >= lookup.rows))
          ThrowOutOfRange(indices[i], lookup.rows);
        lacking((o * lookup.indices) + i);
      }
    }
  }
}

template <typename Held, typename Lacking>
void ForEachIndex(const RowLookup& lookup, Pointers data, Held held, Lacking lacking) {
  if (lookup.index_dtype == DType::kInt32) {
    ForEachIndexOf(lookup, reinterpret_cast<const int32_t*>(data[1]), held, lacking);
  } else {
    ForEachIndexOf(lookup, reinterpret_cast<const int64_t*>(data[1]), held, lacking);
  }
}

// `bytes` is a number, or a constant with which the copies need no call.
template <typename Bytes>
void TakeRowsOf(Bytes bytes, const RowLookup& lookup, Pointers data) {
  ForEachIndex(
      lookup, data,
      [bytes, table = data[0], slices = data[2]](int64_t slice, int64_t row) {
        std::memcpy(slices + (slice * bytes), table + (row * bytes), bytes);
      },
      [bytes, slices = data[2]](int64_t slice) {
        std::memset(slices + (slice * bytes), 0, bytes);
      });
}

template <typename T, typename Length>
void SumRowsOf(Length length, const RowLookup& lookup, Pointers data) {
  ForEachIndex(
      lookup, data,
      [length, slices = reinterpret_cast<const T*>(data[0]), table = reinterpret_cast<T*>(data[2])](
          int64_t slice, int64_t row) {
        const T* __restrict more = slices + (slice * length);
        T* __restrict total = table + (row * length);
        for (int64_t e = 0; e < length; ++e) total[e] += more[e];
      },
      [](int64_t /*slice*/) {});
}

template <int64_t N>
using Fixed = std::integral_constant<int64_t, N>;

template <typename T>
void SumRowsOf(const RowLookup& lookup, Pointers data) {
  lookup.row == 1 ? SumRowsOf<T>(Fixed<1>(), lookup, data) : SumRowsOf<T>(lookup.row, lookup, data);
}

}  // namespace

RowLookup RowLookupOf(const TensorType& table, const Box& box, size_t axis,
                      const TensorType& indices) {
  const auto at = box.shape.begin() + static_cast<int64_t>(axis);
  return {.dtype = table.dtype,
          .index_dtype = indices.dtype,
          .outer = NumElements({box.shape.begin(), at}),
          .indices = NumElements(indices.shape),
          .row = NumElements({at + 1, box.shape.end()}),
          .rows = table.shape[axis],
          .first = box.offset[axis],
          .held = *at};
}

void TakeRows(const RowLookup& lookup, Pointers data) {
  const int64_t bytes = lookup.row * SizeOf(lookup.dtype);
  if (bytes == 4) {
    TakeRowsOf(Fixed<4>(), lookup, data);
  } else if (bytes == 8) {
    TakeRowsOf(Fixed<8>(), lookup, data);
  } else if (bytes > 0) {
    TakeRowsOf(bytes, lookup, data);
  }
}

void SumRows(const RowLookup& lookup, Pointers data) {
  const int64_t bytes = lookup.row * SizeOf(lookup.dtype);
  std::fill_n(data[2], lookup.outer * lookup.held * bytes, std::byte{0});
  if (lookup.dtype == DType::kFloat32) {
    SumRowsOf<float>(lookup, data);
  } else if (lookup.dtype == DType::kFloat64) {
    SumRowsOf<double>(lookup, data);
  } else {
    ForEachIndex(
        lookup, data,
        [&, add = AccumulateRowFor(Reduction::kSum, lookup.dtype)](int64_t slice, int64_t row) {
          add(data[0] + (slice * bytes), 1, data[2] + (row * bytes), 1, lookup.row);
        },
        [](int64_t /*slice*/) {});
  }
}

}  // namespace partita
