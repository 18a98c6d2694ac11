// Seeded values that depend on an element's global index alone, so that every layout of a
// tensor holds the same ones.
#pragma once

#include <cstdint>
#include <string_view>

#include "engine/sharded_tensor.h"

namespace partita {

// Floats are uniform in [-1, 1). Integers are uniform in [0, limit), or over their whole range if
// the limit is 0.
Feed RandomFeed(const TensorType& type, std::string_view seed, int64_t limit = 0);

// Floats of the type's dtype.
Feed UniformFeed(const TensorType& type, uint64_t seed, double low, double high);
Feed NormalFeed(const TensorType& type, uint64_t seed, double mean, double sigma);

// Output number `index` of the SplitMix64 generator.
uint64_t Mix(uint64_t state, uint64_t index);

// A hash of a file's size and of 64 samples of it, since no rank is to read all of one.
uint64_t Fingerprint(const std::string& path);

// A hash that is the same on every machine.
uint64_t Hash(std::string_view bytes, uint64_t state = 0);

}  // namespace partita
