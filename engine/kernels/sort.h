// What one rank does of a sort, and of the search for an extreme. Both turn elements into keys:
// unsigned integers that are in the same order.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <type_traits>

#include "engine/kernels/lines.h"

namespace partita {

template <typename T>
using BitsOf = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;

// NaN has the largest key, and -0 the one below that of 0.
template <typename T>
BitsOf<T> KeyOf(T x) {
  using Bits = BitsOf<T>;
  constexpr Bits kSign = Bits{1} << ((8 * sizeof(Bits)) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const auto bits = std::bit_cast<Bits>(x);
    return std::isnan(x) ? ~Bits{0} : bits ^ ((bits & kSign) != 0 ? ~Bits{0} : kSign);
  } else {
    return static_cast<Bits>(x) ^
           (std::is_signed_v<T> ? kSign : 0);  // NOLINT(*-signed-char-misuse)
  }
}

// Sorts a line of a Sort's input as entries of one or two words. The last word is compared first.
struct LineSorter {
  explicit LineSorter(const KernelSpec& spec);

  void Sort(const std::byte* input, int64_t start, uint64_t* entries) const;
  void Write(const uint64_t* entries, std::byte* output, int64_t start) const;
  int64_t bytes() const { return lines.count * words * int64_t{sizeof(uint64_t)}; }

  Lines lines;
  DType dtype;
  int64_t first;  // The place of the shard's first element in the whole line.
  bool places;
  uint64_t flip;  // The bits that reverse the order, or none.
  int64_t words;
};

// For a PlaceOfExtreme: writes each line's place in the whole axis and, unless `merits` is null, a
// number that is larger for a more extreme element. The lines must not be empty.
using ExtremeFinder =
    std::function<void(const std::byte* input, int64_t* places, uint64_t* merits)>;
ExtremeFinder MakeExtremeFinder(const KernelSpec& spec);

}  // namespace partita
