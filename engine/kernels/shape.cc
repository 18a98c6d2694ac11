// The one shape operator that is not a view.
#include "engine/kernels/kernel.h"
#include "graph/tensor/view.h"

namespace partita {

Kernel MakeShapeKernel(const KernelSpec& spec) {
  if (spec.op != "Concat") return nullptr;
  const int64_t axis = IntAttribute(spec.attributes, "axis");
  return [axis, inputs = spec.inputs, output = spec.outputs[0]](std::span<std::byte* const> data) {
    View target = {output.whole.dtype, data.back(), {{}, output.strides}};
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = target.window.shape = inputs[i].box.shape;
      Copy({target.dtype, data[i], {shape, inputs[i].strides}}, target);
      target.window.offset += shape[axis] * output.strides[axis];
    }
  };
}

}  // namespace partita
