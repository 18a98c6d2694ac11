// The operators that only copy.
#include "engine/kernels/kernel.h"
#include "tensor/view.h"

namespace partita {

namespace {

Kernel MakeConcat(const KernelSpec& spec) {
  const int64_t axis = IntAttribute(spec.attributes, "axis");
  const Operand& output = spec.outputs[0];
  // Of each input, the part that falls into this shard of the output.
  std::vector<std::pair<Window, Window>> copies;
  const Shape starts = IntsAttribute(spec.attributes, "starts", Shape(spec.inputs.size()));
  const Shape sizes = IntsAttribute(spec.attributes, "sizes", Shape());
  Box stretch = WholeBox(output.whole.shape);  // What one input fills of the output.
  for (size_t i = 0; i < spec.inputs.size(); stretch.offset[axis] += stretch.shape[axis], ++i) {
    const Operand& input = spec.inputs[i];
    stretch.shape[axis] = sizes.empty() ? input.whole.shape[axis] : sizes[i];
    Box placed = input.box;
    placed.offset[axis] += stretch.offset[axis] - starts[i];
    const Box shared = Intersect(Intersect(placed, stretch), output.box);
    copies.emplace_back(Crop(input.window(), Relative(shared, placed)),
                        Crop(output.window(), Relative(shared, output.box)));
  }
  return [copies, dtype = output.whole.dtype](Pointers data, const KernelContext& /*context*/) {
    for (size_t i = 0; i < copies.size(); ++i) {
      const View from = {dtype, data[i], copies[i].first};
      const View to = {dtype, data.back(), copies[i].second};
      if (from.data() != to.data()) Copy(from, to);  // A transfer may have put it in its place.
    }
  };
}

Kernel MakeCopyOfBits(const KernelSpec& spec) {
  return [dtype = spec.inputs[0].whole.dtype, from = spec.inputs[0].window(),
          to = spec.outputs[0].window()](Pointers data, const KernelContext& /*context*/) {
    if (data[0] != data[1]) Copy({dtype, data[0], from}, {dtype, data[1], to});
  };
}

}  // namespace

KernelTable ShapeKernels() {
  return {{"Concat", MakeConcat}, {"BitCast", MakeCopyOfBits}, {"LoopState", MakeCopyOfBits}};
}

}  // namespace partita
