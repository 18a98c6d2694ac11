// Feeds a row function from operands with any strides. An input that is broadcast or strided is
// staged in blocks small enough to stay in the first-level cache.
#include <algorithm>
#include <array>

#include "engine/kernels/kernel.h"
#include "engine/kernels/simd/pointwise_rows.h"
#include "tensor/row_walk.h"
#include "tensor/tensor.h"

namespace partita {
namespace {

constexpr int64_t kBlock = 1024;
constexpr size_t kMaxInputs = RowWalk::kMaxOperands - 1;

struct Stage {  // NOLINT(*-member-init): the bytes are written before they are read.
  alignas(kAlignment) std::array<std::byte, kBlock * sizeof(int64_t)> bytes;
  const std::byte* holds = nullptr;
};

struct ElementwiseKernel {
  RowFunction row;
  RowWalk walk;
  std::vector<int64_t> element_sizes;  // Of the inputs, and then the output.

  void operator()(std::span<std::byte* const> data) const {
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

  void operator()(std::span<std::byte* const> data) const {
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

// Two operators choose their arithmetic by an attribute.
std::string_view RowName(const KernelSpec& spec) {
  if (spec.op == "Mod" && IntAttribute(spec.attributes, "fmod", 0) == 0) return "FloorMod";
  if (spec.op != "BitShift") return spec.op;
  return TextAttribute(spec.attributes, "direction") == "LEFT" ? "ShiftLeft" : "ShiftRight";
}

}  // namespace

Kernel MakeElementwiseKernel(const KernelSpec& spec) {
  if (spec.inputs.empty()) return nullptr;
  const Operand& output = spec.outputs[0];
  const RowFunction row =
      FindRowFunction(RowName(spec), spec.inputs[0].whole.dtype, output.whole.dtype);
  if (row == nullptr) return nullptr;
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
  if (staged.size() == 1 && walk.step(staged[0]) == 0 && output.whole.dtype == DType::kFloat32) {
    if (const RowFunction with_scalar = FindRowWithScalar(spec.op, staged[0]))
      return DirectKernel{with_scalar, walk, sizes};
  }
  return ElementwiseKernel{row, walk, sizes};
}

}  // namespace partita
