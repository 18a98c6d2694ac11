// The attention of some queries to one head of a cache, which is read in its own dtype.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tensor/dtype.h"
#include "tensor/layout.h"

namespace partita {

// The keys or the values of one head: a matrix of floats of 16 or 32 bits, with a row for each.
struct CachedRows {
  DType dtype;
  const std::byte* data;
  int64_t width;
  int64_t leading;  // In elements, from one row to the next,
  int64_t step;     // and within a row.
};

struct CachedHead {
  CachedRows keys;
  CachedRows values;
  float softcap;  // 0 for none.
};

struct Query {
  const float* scaled = nullptr;
  Span seen;  // Not empty.
  float* result = nullptr;
  float log_sum = 0;  // Is set to the logarithm of the softmax's denominator.
};

// Every key between the first and the last that are seen must be seen by one of the queries, since
// it may be read.
void Attend(const CachedHead& head, std::span<Query> queries);

}  // namespace partita
