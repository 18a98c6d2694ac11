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
  for (const auto family :
       {MakeGenerateKernel, MakeElementwiseKernel, MakeReduceKernel, MakeNormalizeKernel,
        MakeMatMulKernel, MakeShapeKernel, MakeIndexKernel, MakeOrderKernel, MakePanelConvKernel,
        MakeConvKernel, MakePoolKernel, MakeResizeKernel, MakeCustomKernel}) {
    if (Kernel kernel = family(spec)) return kernel;
  }
  throw std::logic_error(fmt::format("{} has no kernel", spec.op));
}

std::string_view InstructionSet() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

}  // namespace partita
