// Feeds a row function from operands with any strides. An input that is broadcast or strided is
// staged in blocks small enough to stay in the first-level cache.
#include <algorithm>
#include <array>

#include "engine/kernels/kernel.h"
#include "engine/kernels/simd/pointwise.h"
#include "graph/define/op.h"
#include "tensor/row_walk.h"
#include "tensor/tensor.h"

namespace partita {
namespace {

constexpr int64_t kBlock = 1024;
constexpr size_t kMaxInputs = RowWalk::kMaxOperands - 1;

struct Stage {  // NOLINT(*-member-init): the bytes are written before they are read.
  alignas(kAlignment) std::array<std::byte, kBlock * sizeof(std::complex<double>)> bytes;
  const std::byte* holds = nullptr;
};

struct ElementwiseKernel {
  RowFunction row;
  RowWalk walk;
  std::vector<int64_t> element_sizes;  // Of the inputs, and then the output.

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    const size_t out = element_sizes.size() - 1;
    std::array<Stage, kMaxInputs> stages;
    std::array<const std::byte*, kMaxInputs> inputs{};
    walk.ForEach([&](const RowWalk::Offsets& at) {
      for (int64_t start = 0; start < walk.length(); start += kBlock) {
        const int64_t count = std::min(kBlock, walk.length() - start);
        for (size_t i = 0; i < out; ++i) {
          inputs[i] = data[i] + ((at[i] + (start * walk.step(i))) * element_sizes[i]);
          if (walk.step(i) == 1) continue;
          // A broadcast value is staged once, by a row's first block, which is its longest.
          if (walk.step(i) != 0 || stages[i].holds != inputs[i]) {
            CopyRow(inputs[i], walk.step(i), stages[i].bytes.data(), 1, count, element_sizes[i]);
            stages[i].holds = inputs[i];
          }
          inputs[i] = stages[i].bytes.data();
        }
        row(inputs.data(), data[out] + ((at[out] + start) * element_sizes[out]), count);
      }
    });
  }
};

// Where no input has to be staged, rows go to the function whole.
struct DirectKernel {
  RowFunction row;
  RowWalk walk;
  std::vector<int64_t> element_sizes;

  void operator()(Pointers data, const KernelContext& /*context*/) const {
    const size_t out = element_sizes.size() - 1;
    if (walk.loops().empty()) {
      row(data.data(), data[out], walk.length());
      return;
    }
    std::array<const std::byte*, kMaxInputs> inputs{};
    walk.ForEach([&](const RowWalk::Offsets& at) {
      for (size_t i = 0; i < out; ++i) inputs[i] = data[i] + (at[i] * element_sizes[i]);
      row(inputs.data(), data[out] + (at[out] * element_sizes[out]), walk.length());
    });
  }
};

Kernel MakeRowKernel(const KernelSpec& spec, RowFunction row,
                     const std::array<RowFunction, 2>& with_scalar = {}) {
  const Operand& output = spec.outputs[0];
  std::vector<Shape> strides;
  std::vector<int64_t> sizes;
  for (const std::vector<Operand>* operands : {&spec.inputs, &spec.outputs}) {
    for (const Operand& operand : *operands) {
      strides.push_back(
          BroadcastStrides(operand.box.shape, operand.strides, output.strides.size()));
      sizes.push_back(SizeOf(operand.whole.dtype));
    }
  }
  const RowWalk walk(output.box.shape, strides);
  std::vector<size_t> staged;
  for (size_t i = 0; i < spec.inputs.size(); ++i) {
    if (walk.step(i) != 1) staged.push_back(i);
  }
  if (staged.empty()) return DirectKernel{row, walk, sizes};
  const size_t single = staged[0];
  if (staged.size() == 1 && walk.step(single) == 0 && output.whole.dtype == DType::kFloat32 &&
      single < with_scalar.size() && with_scalar[single] != nullptr)
    return DirectKernel{with_scalar[single], walk, sizes};
  return ElementwiseKernel{row, walk, sizes};
}

Kernel MakePointwise(const KernelSpec& spec, std::string_view name) {
  const DType dtype = spec.inputs.back().whole.dtype;
  const Pointwise& function = *FindPointwise(name, dtype);
  return MakeRowKernel(spec, function.rows.at(dtype), function.with_scalar);
}

Kernel MakeCast(const KernelSpec& spec) {
  return MakeRowKernel(spec, CastRow(spec.inputs[0].whole.dtype, spec.outputs[0].whole.dtype));
}

Kernel MakeMod(const KernelSpec& spec) {
  return MakePointwise(spec, IntAttribute(spec.attributes, "fmod", 0) == 0 ? "FloorMod" : "Mod");
}

Kernel MakeBitShift(const KernelSpec& spec) {
  const bool left = TextAttribute(spec.attributes, "direction") == "LEFT";
  return MakePointwise(spec, left ? "ShiftLeft" : "ShiftRight");
}

}  // namespace

// Any other operator runs the pointwise function of its own name.
KernelTable ElementwiseKernels() {
  KernelTable rows = {{"Cast", MakeCast}, {"Mod", MakeMod}, {"BitShift", MakeBitShift}};
  for (const OpDef& op : AllOps()) {
    if (FindPointwise(op.name) != nullptr && std::ranges::count(rows, op.name, &KernelRow::op) == 0)
      rows.push_back(
          {op.name, [](const KernelSpec& spec) { return MakePointwise(spec, spec.op); }});
  }
  return rows;
}

}  // namespace partita
