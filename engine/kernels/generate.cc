// Ranges and random numbers, from each element's global position.
#include <bit>

#include "engine/kernels/kernel.h"
#include "engine/random.h"
#include "tensor/hash.h"

namespace partita {
namespace {

template <typename T, typename Number>
Kernel Counting(const Box& box, Number start, Number delta) {
  return [=](Pointers data, const KernelContext& /*context*/) {
    T* y = reinterpret_cast<T*>(data[0]);
    for (int64_t i = 0; i < box.shape[0]; ++i) {
      y[i] = static_cast<T>(start + (static_cast<Number>(box.offset[0] + i) * delta));
    }
  };
}

Kernel MakeRange(const KernelSpec& spec) {
  const Operand& output = spec.outputs[0];
  const Attributes& attributes = spec.attributes;
  return VisitDType(output.whole.dtype, [&]<typename T>(std::type_identity<T>) {
    if constexpr (kIsFloat<T>) {
      return Counting<T>(output.box, FloatAttribute(attributes, "start"),
                         FloatAttribute(attributes, "delta"));
    } else {
      return Counting<T>(output.box, IntAttribute(attributes, "start"),
                         IntAttribute(attributes, "delta"));
    }
  });
}

// The distribution has two parameters, such as "low" and "high", which default to 0 and 1.
Kernel MakeDraws(const KernelSpec& spec, decltype(&UniformFeed) distribution, const char* first,
                 const char* second) {
  const auto number = [&](std::string_view name, double fallback) {
    return FloatAttribute(spec.attributes, name, fallback);
  };
  const uint64_t seed = Mix(std::bit_cast<uint64_t>(number("seed", 0)), 0);
  // An input, if there is one, is a key that differs from run to run.
  return [=, output = spec.outputs[0], keys = spec.inputs.size(), a = number(first, 0),
          b = number(second, 1)](Pointers data, const KernelContext& /*context*/) {
    const uint64_t state = keys == 0 ? seed : Mix(seed, *reinterpret_cast<uint64_t*>(data[0]));
    const Feed feed = distribution(output.whole, state, a, b);
    feed(output.box, {output.whole.dtype, data[keys], output.window()});
  };
}

}  // namespace

KernelTable GenerateKernels() {
  return {{"Range", MakeRange},
          {"RandomUniform",
           [](const KernelSpec& spec) { return MakeDraws(spec, UniformFeed, "low", "high"); }},
          {"RandomNormal",
           [](const KernelSpec& spec) { return MakeDraws(spec, NormalFeed, "mean", "scale"); }}};
}

}  // namespace partita
