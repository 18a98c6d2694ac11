#include "engine/kernels/kernel.h"

#include <fmt/core.h>
#include <hwy/targets.h>

#include <algorithm>
#include <stdexcept>

#include "engine/custom/custom.h"

namespace partita {

Kernel MakeKernel(const KernelSpec& spec) {
  if (std::ranges::all_of(spec.outputs, [](const Operand& output) { return output.box.empty(); })) {
    return [](std::span<std::byte* const> /*data*/) {};
  }
  for (const auto family : {MakeElementwiseKernel, MakeReduceKernel, MakeNormalizeKernel,
                            MakeMatMulKernel, MakeShapeKernel, MakeIndexKernel, MakeCustomKernel}) {
    if (Kernel kernel = family(spec)) return kernel;
  }
  throw std::logic_error(fmt::format("{} has no kernel", spec.op));
}

std::string_view InstructionSet() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

Shape BroadcastStrides(const Shape& shape, const Shape& strides, size_t dims) {
  Shape broadcast(dims - shape.size(), 0);
  for (size_t d = 0; d < shape.size(); ++d) broadcast.push_back(shape[d] == 1 ? 0 : strides[d]);
  return broadcast;
}

}  // namespace partita
