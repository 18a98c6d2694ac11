// The way from one layout of a tensor to another.
//
// Each rank holds one box and needs one. It receives only what it lacks, from the holders that
// differ from it in the fewest coordinates: those of its own repeat. The axes along which holders
// differ form the hop's groups, and within a group a message is the intersection of two boxes.
#pragma once

#include <cstdint>
#include <vector>

#include "tensor/layout.h"

namespace partita {

enum class Pattern : uint8_t {
  kExchange,
  kAllGather,
  kAllReduce,
  kReduceScatter,
  kAllToAll,
  kPermute,
  kSlice,  // Every rank has what it needs.
};

constexpr bool GathersOrReduces(Pattern pattern) {
  return pattern == Pattern::kAllGather || pattern == Pattern::kAllReduce ||
         pattern == Pattern::kReduceScatter;
}

struct Hop {
  Pattern pattern;
  Layout from;
  Layout to;
  Axes group;
};

// No hop for equal layouts, and at most four. `from` has no halo, and `to` is not partial. A
// partial value is narrowed as far as `to` allows before it is reduced, and nothing is gathered
// only to be sliced again.
std::vector<Hop> Route(const Shape& shape, const Layout& from, const Layout& to);

// The elements that `rank` receives from other ranks.
int64_t ElementsReceived(const Shape& shape, const Hop& hop, int rank);

// The elements of scratch memory that the hop needs on each rank.
int64_t ScratchElements(const TensorType& type, const Hop& hop);

}  // namespace partita
