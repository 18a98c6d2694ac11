#include "engine/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "tensor/error.h"
#include "tensor/hash.h"
#include "tensor/row_walk.h"

namespace partita {
namespace {

template <typename T>
T FromBits(uint64_t bits, int64_t limit) {
  if constexpr (kIsFloat<T>) return static_cast<T>((static_cast<float>(bits >> 40) * 0x1p-23F) - 1);
  if constexpr (std::is_same_v<T, bool>) return bits % 2 == 1;
  return static_cast<T>(limit > 0 ? bits % limit : bits);
}

// `draw(T(), bits)` gives the element for the generator's output at its index.
template <typename Draw>
Feed FeedOf(const TensorType& type, uint64_t state, Draw draw) {
  return [=](const Box& box, const View& into) {
    const Window global = Crop(DenseWindow(type.shape), box);
    const RowWalk walk(box.shape, {global.strides, into.window.strides});
    VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) {
      T* elements = reinterpret_cast<T*>(into.data());
      walk.ForEachElement([&](const RowWalk::Offsets& at) {
        elements[at[1]] = static_cast<T>(draw(T(), Mix(state, global.offset + at[0])));
      });
    });
  };
}

void CheckFloat(const TensorType& type) {
  if (!IsFloat(type.dtype)) throw InputError("random values are floats, not {}", Name(type.dtype));
}

}  // namespace

Feed RandomFeed(const TensorType& type, std::string_view seed, int64_t limit) {
  if (IsComplex(type.dtype)) {
    const View parts = InParts({type.dtype, nullptr, DenseWindow(type.shape)});
    return [feed = RandomFeed({parts.dtype, parts.window.shape}, seed)](Box box, const View& into) {
      box.offset.push_back(0);
      box.shape.push_back(2);
      feed(box, InParts(into));
    };
  }
  return FeedOf(type, Hash(seed),
                [=]<typename T>(T, uint64_t bits) { return FromBits<T>(bits, limit); });
}

Feed UniformFeed(const TensorType& type, uint64_t seed, double low, double high) {
  CheckFloat(type);
  return FeedOf(type, seed, [=]<typename T>(T, uint64_t bits) {
    // With more bits than a float32 has, a fraction could round to 1.
    if constexpr (sizeof(T) < sizeof(double)) bits = bits >> 40 << 40;
    return low + ((high - low) * Fraction(bits));
  });
}

// By Box and Muller's method.
Feed NormalFeed(const TensorType& type, uint64_t seed, double mean, double sigma) {
  CheckFloat(type);
  return FeedOf(type, seed, [=](auto, uint64_t bits) {
    const double radius = std::sqrt(-2 * std::log(1 - Fraction(bits)));
    return mean + (sigma * radius * std::cos(2 * std::numbers::pi * Fraction(Mix(bits, 0))));
  });
}

}  // namespace partita
