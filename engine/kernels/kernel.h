// Kernels: what one rank computes for one operator.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/attributes.h"
#include "tensor/view.h"

namespace partita {

// One rank's shard of an input or an output. Inputs have any strides, and outputs are dense,
// except that those of pointwise kernels only have consecutive rows.
struct Operand {
  TensorType whole;
  Box box;
  Shape strides;
  bool packed = false;  // See PackedOperand.

  Window window() const { return {box.shape, strides}; }
};

// A matrix in panels. Its strides tell only where a panel begins.
inline Operand PackedOperand(const TensorType& whole, const Box& box) {
  return {whole, box, {0, box.shape[0]}, true};
}

// What a reduction keeps from one tile of its input to the next.
struct RunningTotals {
  std::byte* totals = nullptr;  // kBytesOfTotal for each output.
  bool first = true;
  bool last = true;  // Only then is the output written.
};
inline constexpr int64_t kBytesOfTotal = 8;

struct KernelSpec;

// The kernels of custom operators that the host program supplies, by name. Ranks may call at once.
using Callback = std::function<void(const KernelSpec& spec, std::span<std::byte* const> data)>;
using Callbacks = std::map<std::string, Callback>;

struct KernelSpec {
  std::string_view op;
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  int threads = 1;       // For a custom operator. Others share tiles.
  bool runs_on = false;  // A reduction that takes a RunningTotals after its output.
  std::shared_ptr<const Callbacks> callbacks;
};

// Takes the first element of each input, and then of each output.
using Kernel = std::function<void(std::span<std::byte* const> data)>;

// Decides once all that depends on shapes, strides, dtypes and the instruction set. The kernel
// writes every output element, even where an input is empty.
Kernel MakeKernel(const KernelSpec& spec);

// The vector instruction set that kernels use on this CPU, such as "AVX2".
std::string_view InstructionSet();

// A family returns no kernel for an operator that is not its own.
Kernel MakeElementwiseKernel(const KernelSpec& spec);
Kernel MakeReduceKernel(const KernelSpec& spec);
Kernel MakeNormalizeKernel(const KernelSpec& spec);
Kernel MakeMatMulKernel(const KernelSpec& spec);
Kernel MakeShapeKernel(const KernelSpec& spec);
Kernel MakeIndexKernel(const KernelSpec& spec);
Kernel MakeGenerateKernel(const KernelSpec& spec);
Kernel MakeOrderKernel(const KernelSpec& spec);
Kernel MakePanelConvKernel(const KernelSpec& spec);
Kernel MakeConvKernel(const KernelSpec& spec);
Kernel MakePoolKernel(const KernelSpec& spec);
Kernel MakeResizeKernel(const KernelSpec& spec);

}  // namespace partita
