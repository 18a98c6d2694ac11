// The way from one layout of a tensor to another.
//
// Each rank holds one box and needs one. It receives only what it lacks, from the holders that
// differ from it in the fewest coordinates: those of its own repeat. The axes along which holders
// differ form the hop's groups, and within a group a message is the intersection of two boxes.
#pragma once

#include <cstdint>
#include <vector>

#include "collectives/algorithm.h"

namespace partita {

// No hop for equal layouts, and at most four. `from` has no halo, and `to` is not partial. A
// partial value is narrowed as far as `to` allows before it is reduced, and nothing is gathered
// only to be sliced again.
std::vector<Hop> Route(const Shape& shape, const Layout& from, const Layout& to);

}  // namespace partita
