// Ranges and random numbers, from each element's global position.
#include <bit>

#include "engine/kernels/kernel.h"
#include "engine/random.h"
#include "tensor/hash.h"

namespace partita {
namespace {

template <typename T, typename Number>
Kernel Counting(const Box& box, Number start, Number delta) {
  return [=](std::span<std::byte* const> data) {
    T* y = reinterpret_cast<T*>(data[0]);
    for (int64_t i = 0; i < box.shape[0]; ++i) {
      y[i] = static_cast<T>(start + (static_cast<Number>(box.offset[0] + i) * delta));
    }
  };
}

Kernel MakeRange(const Operand& output, const Attributes& attributes) {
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

}  // namespace

Kernel MakeGenerateKernel(const KernelSpec& spec) {
  const Operand& output = spec.outputs[0];
  if (spec.op == "Range") return MakeRange(output, spec.attributes);
  if (spec.op != "RandomUniform" && spec.op != "RandomNormal") return nullptr;
  const auto number = [&](std::string_view name, double fallback) {
    return FloatAttribute(spec.attributes, name, fallback);
  };
  const uint64_t seed = Mix(std::bit_cast<uint64_t>(number("seed", 0)), 0);
  const bool uniform = spec.op == "RandomUniform";
  return [=, keys = spec.inputs.size(), a = number(uniform ? "low" : "mean", 0),
          b = number(uniform ? "high" : "scale", 1)](std::span<std::byte* const> data) {
    const uint64_t state = keys == 0 ? seed : Mix(seed, *reinterpret_cast<uint64_t*>(data[0]));
    const Feed feed = (uniform ? UniformFeed : NormalFeed)(output.whole, state, a, b);
    feed(output.box, {output.whole.dtype, data[keys], output.window()});
  };
}

}  // namespace partita
