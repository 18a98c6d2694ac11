// The operators that only copy.
#include <array>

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

// Of input 0 it copies only what lies around the patch: two slabs along each dimension.
Kernel MakePatch(const KernelSpec& spec) {
  struct Piece {
    size_t input;
    Window from, to;
  };
  const Operand& output = spec.outputs[0];
  const Shape axes = IntsAttribute(spec.attributes, "axes");
  const Shape starts = IntsAttribute(spec.attributes, "starts");
  std::array<Box, 2> placed = {spec.inputs[0].box, spec.inputs[1].box};
  for (size_t i = 0; i < axes.size(); ++i) placed[1].offset[axes[i]] += starts[i];
  std::vector<Piece> pieces;
  const auto take = [&](size_t input, const Box& box) {
    if (box.empty()) return;
    pieces.push_back({input, Crop(spec.inputs[input].window(), Relative(box, placed[input])),
                      Crop(output.window(), Relative(box, output.box))});
  };
  const Box patch = Intersect(placed[1], output.box);
  Box rest = output.box;
  for (size_t d = 0; d < rest.shape.size() && !patch.empty(); ++d) {
    Box slab = rest;
    slab.shape[d] = patch.offset[d] - rest.offset[d];
    take(0, slab);
    slab.offset[d] = patch.offset[d] + patch.shape[d];
    slab.shape[d] = rest.offset[d] + rest.shape[d] - slab.offset[d];
    take(0, slab);
    rest.offset[d] = patch.offset[d];
    rest.shape[d] = patch.shape[d];
  }
  take(patch.empty() ? 0 : 1, rest);
  return [pieces, dtype = output.whole.dtype](Pointers data, const KernelContext& /*context*/) {
    for (const Piece& piece : pieces)
      Copy({dtype, data[piece.input], piece.from}, {dtype, data[2], piece.to});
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
  return {{"Concat", MakeConcat},
          {"Patch", MakePatch},
          {"BitCast", MakeCopyOfBits},
          {"LoopState", MakeCopyOfBits}};
}

}  // namespace partita
