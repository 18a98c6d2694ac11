// Gather, from a table of which the rank may hold only some rows.
#include <cstring>
#include <utility>

#include "engine/kernels/kernel.h"
#include "graph/error.h"
#include "graph/tensor/row_walk.h"
#include "graph/tensor/view.h"

namespace partita {
namespace {

using IndexReader = int64_t (*)(const std::byte* indices, int64_t at, int64_t rows);

template <typename T>
int64_t ReadIndex(const std::byte* indices, int64_t at, int64_t rows) {
  const auto index = +reinterpret_cast<const T*>(indices)[at];
  if (std::cmp_less(index, -rows) || std::cmp_greater_equal(index, rows)) {
    throw InputError("index {} is out of range for a dimension of size {}", index, rows);
  }
  return static_cast<int64_t>(index) + (std::cmp_less(index, 0) ? rows : 0);
}

// The loops over dimensions [begin, end) of an operand.
RowWalk WalkOver(const Operand& operand, size_t begin, size_t end) {
  Shape shape(operand.strides.size(), 1);
  for (size_t d = begin; d < end; ++d) shape[d] = operand.box.shape[d];
  return {shape, {operand.strides}};
}

}  // namespace

Kernel MakeIndexKernel(const KernelSpec& spec) {
  if (spec.op != "Gather") return nullptr;
  const Operand& table = spec.inputs[0];
  const Operand& indices = spec.inputs[1];
  const size_t axis = IntAttribute(spec.attributes, "axis");
  const IndexReader read =
      VisitDType(indices.whole.dtype, []<typename T>(std::type_identity<T>) -> IndexReader {
        if constexpr (std::is_integral_v<T>) return ReadIndex<T>;
        return nullptr;
      });
  const RowWalk outer = WalkOver(table, 0, axis);
  const RowWalk chosen = WalkOver(indices, 0, indices.strides.size());
  const RowWalk inner = WalkOver(table, axis + 1, table.strides.size());
  const int64_t size = SizeOf(table.whole.dtype);
  return [=](std::span<std::byte* const> data) {
    std::byte* out = data[2];
    outer.ForEachElement([&](const RowWalk::Offsets& before) {
      chosen.ForEachElement([&](const RowWalk::Offsets& at) {
        const int64_t row = read(data[1], at[0], table.whole.shape[axis]) - table.box.offset[axis];
        const bool held = row >= 0 && row < table.box.shape[axis];
        inner.ForEach([&](const RowWalk::Offsets& after) {
          if (held) {
            const int64_t start = before[0] + (row * table.strides[axis]) + after[0];
            CopyRow(data[0] + (start * size), inner.step(0), out, 1, inner.length(), size);
          } else {
            std::memset(out, 0, inner.length() * size);
          }
          out += inner.length() * size;
        });
      });
    });
  };
}

}  // namespace partita
