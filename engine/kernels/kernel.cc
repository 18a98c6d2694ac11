#include "engine/kernels/kernel.h"

#include <fmt/core.h>
#include <hwy/targets.h>

#include <algorithm>
#include <stdexcept>

#include "engine/custom/custom.h"

namespace partita {

const KernelTable& AllKernels() {
  static const KernelTable kRows = [] {
    KernelTable rows = {{"Custom", MakeCustomKernel}};
    for (const auto family :
         {ElementwiseKernels, ReduceKernels, NormalizeKernels, MatMulKernels, NarrowKernels,
          AttentionKernels, DecoderKernels, ShapeKernels, IndexKernels, GenerateKernels,
          OrderKernels, ConvKernels, PoolKernels, ResizeKernels, SelectKernels, RoiKernels,
          FourierKernels, FactorKernels, SortKernels}) {
      for (const KernelRow& row : family()) rows.push_back(row);
    }
    std::ranges::sort(rows, {}, &KernelRow::op);
    return rows;
  }();
  return kRows;
}

Kernel MakeKernel(const KernelSpec& spec) {
  if (std::ranges::all_of(spec.outputs, [](const Operand& output) { return output.box.empty(); })) {
    return [](Pointers /*data*/, const KernelContext& /*context*/) {};
  }
  const auto row = std::ranges::lower_bound(AllKernels(), spec.op, {}, &KernelRow::op);
  if (row == AllKernels().end() || row->op != spec.op)
    throw std::logic_error(fmt::format("{} has no kernel", spec.op));
  return row->make(spec);
}

std::string_view InstructionSet() {
  return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front());
}

}  // namespace partita
