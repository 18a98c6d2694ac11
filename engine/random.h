// Seeded values that depend on an element's global index alone, so that every layout of a
// tensor holds the same ones.
#pragma once

#include <cstdint>
#include <string_view>

#include "tensor/source.h"

namespace partita {

// Floats are uniform in [-1, 1). Integers are uniform in [0, limit), or over their whole range if
// the limit is 0.
Feed RandomFeed(const TensorType& type, std::string_view seed, int64_t limit = 0);

// Floats of the type's dtype.
Feed UniformFeed(const TensorType& type, uint64_t seed, double low, double high);
Feed NormalFeed(const TensorType& type, uint64_t seed, double mean, double sigma);

}  // namespace partita
