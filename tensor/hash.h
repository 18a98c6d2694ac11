// Hashes that are the same on every machine, for seeds and for comparing what processes have.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace partita {

// Output number `index` of the SplitMix64 generator.
uint64_t Mix(uint64_t state, uint64_t index);

// In [0, 1), from the upper 53 bits.
inline double Fraction(uint64_t bits) {
  return static_cast<double>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
}

// A hash of a file's size and of 64 samples of it, since no rank is to read all of one.
uint64_t Fingerprint(const std::string& path);

// A hash that is the same on every machine.
uint64_t Hash(std::string_view bytes, uint64_t state = 0);

}  // namespace partita
