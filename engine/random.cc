#include "engine/random.h"

#include <type_traits>

#include "graph/tensor/row_walk.h"

namespace partita {
namespace {

// Output number `index` of the SplitMix64 generator.
uint64_t Mix(uint64_t state, uint64_t index) {
  uint64_t bits = state + ((index + 1) * 0x9E3779B97F4A7C15);
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

template <typename T>
T FromBits(uint64_t bits, int64_t limit) {
  if constexpr (std::is_floating_point_v<T>) return (static_cast<T>(bits >> 40) * T{0x1p-23}) - 1;
  if constexpr (std::is_same_v<T, bool>) return bits % 2 == 1;
  return static_cast<T>(limit > 0 ? bits % limit : bits);
}

}  // namespace

Feed RandomFeed(const TensorType& type, std::string_view seed, int64_t limit) {
  return [=, state = Hash(seed)](const Box& box, const View& into) {
    const Window global = Crop(DenseWindow(type.shape), box);
    const RowWalk walk(box.shape, {global.strides, into.window.strides});
    VisitDType(type.dtype, [&]<typename T>(std::type_identity<T>) {
      T* elements = reinterpret_cast<T*>(into.data());
      walk.ForEachElement([&](const RowWalk::Offsets& at) {
        elements[at[1]] = FromBits<T>(Mix(state, global.offset + at[0]), limit);
      });
    });
  };
}

uint64_t Hash(std::string_view bytes, uint64_t state) {
  for (const char byte : bytes) state = Mix(state, static_cast<unsigned char>(byte));
  return state;
}

}  // namespace partita
