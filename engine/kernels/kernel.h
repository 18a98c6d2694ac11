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
  std::string_view packing;  // The form of packing.h in which it lies, if any.

  bool packed() const { return !packing.empty(); }
  Window window() const { return {box.shape, strides}; }
};

// The first element of each input, and then of each output.
using Pointers = std::span<std::byte* const>;

// What a reduction keeps from one tile of its input to the next.
struct RunningTotals {
  std::byte* totals = nullptr;  // kBytesOfTotal for each output. Null if the input is one tile.
  bool first = true;            // The totals are to start anew.
  bool last = true;             // Only then is the output written.
};
inline constexpr int64_t kBytesOfTotal = 8;

// What a kernel learns only when it is called, besides where its operands are.
struct KernelContext {
  RunningTotals running;
  // Throw what the call would throw, but write nothing. See OpDef::patches.
  bool only_checks = false;
};

struct KernelSpec;

// The kernels of custom operators that the host program supplies, by name. Ranks may call at once.
using Callback = std::function<void(const KernelSpec& spec, Pointers data)>;
using Callbacks = std::map<std::string, Callback>;

struct KernelSpec {
  std::string_view op;
  Attributes attributes;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  int threads = 1;  // For a custom operator. For the others, each thread takes its own tiles.
  std::shared_ptr<const Callbacks> callbacks;
};

using Kernel = std::function<void(Pointers data, const KernelContext& context)>;

// Decides once all that depends on shapes, strides, dtypes and the instruction set. The kernel
// writes every output element, even where an input is empty.
Kernel MakeKernel(const KernelSpec& spec);

// The vector instruction set that kernels use on this CPU, such as "AVX2".
std::string_view InstructionSet();

// Each family of operators lists its kernels in a table, with a row for each operator.
struct KernelRow {
  std::string_view op;
  Kernel (*make)(const KernelSpec& spec);
};
using KernelTable = std::vector<KernelRow>;

KernelTable ElementwiseKernels();
KernelTable ReduceKernels();
KernelTable NormalizeKernels();
KernelTable MatMulKernels();
KernelTable NarrowKernels();
KernelTable AttentionKernels();
KernelTable DecoderKernels();
KernelTable ShapeKernels();
KernelTable IndexKernels();
KernelTable GenerateKernels();
KernelTable OrderKernels();
KernelTable ConvKernels();
KernelTable PoolKernels();
KernelTable ResizeKernels();
KernelTable SelectKernels();
KernelTable RoiKernels();
KernelTable FourierKernels();
KernelTable FactorKernels();
KernelTable SortKernels();

const KernelTable& AllKernels();  // By name.

}  // namespace partita
