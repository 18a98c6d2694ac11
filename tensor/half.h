// The two 16-bit floats. They only store: each reads as a float, and is made by rounding.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace partita {

class Float16 {
 public:
  Float16() = default;
  template <typename T>
  explicit Float16(T value) : value_(static_cast<_Float16>(+value)) {}

  operator float() const { return static_cast<float>(value_); }  // NOLINT(*-explicit-*)

 private:
  _Float16 value_;
};

// The upper half of a float.
class BFloat16 {
 public:
  BFloat16() = default;
  template <typename T>
  explicit BFloat16(T value) : bits_(Rounded(static_cast<float>(value))) {}

  // NOLINTNEXTLINE(*-explicit-*)
  operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  // To the nearest, and a tie to the even one.
  static uint16_t Rounded(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  }

  uint16_t bits_;
};

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;
template <typename T>
inline constexpr bool kIsFloat = std::is_floating_point_v<T> || kIsHalf<T>;

}  // namespace partita
