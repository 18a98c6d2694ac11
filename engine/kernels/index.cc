// Gathers from a table, and scatters into one, of which the rank may hold only a part.
#include <cstring>
#include <optional>
#include <utility>

#include "engine/kernels/kernel.h"
#include "engine/kernels/packing.h"
#include "engine/kernels/rows.h"
#include "tensor/reduction.h"
#include "tensor/row_walk.h"
#include "tensor/view.h"

namespace partita {
namespace {

using IndexReader = int64_t (*)(const std::byte* indices, int64_t at, int64_t rows);

template <typename T>
int64_t ReadIndex(const std::byte* indices, int64_t at, int64_t rows) {
  const auto index = +reinterpret_cast<const T*>(indices)[at];
  if (std::cmp_less(index, -rows) || std::cmp_greater_equal(index, rows))
    ThrowOutOfRange(index, rows);
  return static_cast<int64_t>(index) + (std::cmp_less(index, 0) ? rows : 0);
}

// Turns indices for dimensions [begin, end) of a table into a place in its shard. Several indices
// follow one another along the last dimension of theirs.
class Locator {
 public:
  Locator(Operand table, const Operand& indices, size_t begin, size_t end)
      : table_(std::move(table)),
        begin_(begin),
        end_(end),
        step_(indices.strides.empty() ? 0 : indices.strides.back()),
        read_(VisitDType(indices.whole.dtype, []<typename T>(std::type_identity<T>) -> IndexReader {
          if constexpr (std::is_integral_v<T>) return ReadIndex<T>;
          return nullptr;
        })) {}

  std::optional<int64_t> operator()(const std::byte* indices, int64_t at) const {
    int64_t offset = 0;
    bool held = true;
    for (size_t d = begin_; d < end_; ++d, at += step_) {
      const int64_t row = read_(indices, at, table_.whole.shape[d]) - table_.box.offset[d];
      held = held && row >= 0 && row < table_.box.shape[d];
      offset += row * table_.strides[d];
    }
    return held ? std::optional(offset) : std::nullopt;
  }

 private:
  Operand table_;
  size_t begin_;
  size_t end_;
  int64_t step_;
  IndexReader read_;
};

Shape Part(const Shape& shape, size_t begin, size_t end = kMaxDims) {
  return {shape.begin() + static_cast<int64_t>(begin),
          shape.begin() + static_cast<int64_t>(std::min(end, shape.size()))};
}

Shape Joined(Shape front, const Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// `chosen` walks the table and the indices together. Each of its steps gives the table's dimensions
// from `inner` on.
Kernel Gathering(const Operand& table, const RowWalk& chosen, const Locator& locate, size_t inner,
                 int64_t origin = 0) {
  const RowWalk slice(Part(table.box.shape, inner), {Part(table.strides, inner)});
  return [=, size = SizeOf(table.whole.dtype)](Pointers data, const KernelContext& /*context*/) {
    std::byte* out = data[2];
    chosen.ForEachElement([&](const RowWalk::Offsets& at) {
      const std::optional<int64_t> place = locate(data[1], at[1]);
      slice.ForEach([&](const RowWalk::Offsets& row) {
        if (place) {
          CopyRow(data[0] + ((origin + at[0] + *place + row[0]) * size), slice.step(0), out, 1,
                  slice.length(), size);
        } else {
          std::memset(out, 0, slice.length() * size);
        }
        out += slice.length() * size;
      });
    });
  };
}

Kernel GatheringPacked(Operand table, const Operand& indices) {
  table.strides[0] = 1;  // A place is then the number of a row.
  return [table, locate = Locator(table, indices, 0, 1),
          chosen = RowWalk(indices.box.shape, {indices.strides}),
          bytes = NumElements(Part(table.box.shape, 1)) * SizeOf(table.whole.dtype)](
             Pointers data, const KernelContext& /*context*/) {
    std::byte* out = data[2];
    chosen.ForEachElement([&](const RowWalk::Offsets& at) {
      if (const std::optional<int64_t> row = locate(data[1], at[0])) {
        UnpackRow(table, data[0], *row, out);
      } else {
        std::memset(out, 0, bytes);
      }
      out += bytes;
    });
  };
}

// Null unless the operands suit the loops of rows.h.
Kernel InRows(const KernelSpec& spec, const Operand& table, decltype(&TakeRows) loops) {
  const Operand& indices = spec.inputs[1];
  const DType dtype = indices.whole.dtype;
  if ((dtype != DType::kInt32 && dtype != DType::kInt64) || !IsDense(spec.inputs[0].window()) ||
      !IsDense(indices.window()))
    return nullptr;
  return
      [loops, lookup = RowLookupOf(table.whole, table.box, IntAttribute(spec.attributes, "axis", 0),
                                   {dtype, indices.box.shape})](
          Pointers data, const KernelContext& /*context*/) { loops(lookup, data); };
}

Kernel MakeGather(const KernelSpec& spec) {
  const Operand& table = spec.inputs[0];
  const Operand& indices = spec.inputs[1];
  if (table.packed()) return GatheringPacked(table, indices);
  if (Kernel dense = InRows(spec, table, TakeRows)) return dense;
  const size_t axis = IntAttribute(spec.attributes, "axis", 0);
  const RowWalk chosen(Joined(Part(table.box.shape, 0, axis), indices.box.shape),
                       {Joined(Part(table.strides, 0, axis), Shape(indices.strides.size())),
                        Joined(Shape(axis), indices.strides)});
  return Gathering(table, chosen, Locator(table, indices, axis, axis + 1), axis + 1);
}

// An operand's window on a global box. Along `axis`, which indices choose, it stays at its start.
Window Beside(const Operand& operand, const Box& box, size_t axis) {
  Window window = operand.window();
  window.strides[axis] = 0;
  return Crop(window, Relative(box, operand.box));
}

Kernel MakeGatherElements(const KernelSpec& spec) {
  const Operand& table = spec.inputs[0];
  const Operand& indices = spec.inputs[1];
  const size_t axis = IntAttribute(spec.attributes, "axis", 0);
  const Window beside = Beside(table, indices.box, axis);
  return Gathering(table, RowWalk(indices.box.shape, {beside.strides, indices.strides}),
                   Locator(table, indices, axis, axis + 1), table.strides.size(), beside.offset);
}

Kernel MakeGatherNd(const KernelSpec& spec) {
  const Operand& table = spec.inputs[0];
  const Operand& indices = spec.inputs[1];
  const size_t batch = IntAttribute(spec.attributes, "batch_dims", 0);
  const size_t dims = indices.strides.size() - 1;
  const size_t end = batch + indices.whole.shape.back();
  const RowWalk chosen(
      Part(indices.box.shape, 0, dims),
      {Joined(Part(table.strides, 0, batch), Shape(dims - batch)), Part(indices.strides, 0, dims)});
  return Gathering(table, chosen, Locator(table, indices, batch, end), end);
}

// Null if an update replaces the element.
AccumulateRow CombinerOf(const KernelSpec& spec) {
  static const std::map<std::string, Reduction> kReductions = {{"add", Reduction::kSum},
                                                               {"mul", Reduction::kProduct},
                                                               {"max", Reduction::kMax},
                                                               {"min", Reduction::kMin}};
  const auto found = kReductions.find(TextAttribute(spec.attributes, "reduction", "none"));
  return found == kReductions.end() ? nullptr
                                    : AccumulateRowFor(found->second, spec.outputs[0].whole.dtype);
}

// `chosen` walks windows on the output, the indices and the updates, and `slice` what each of its
// steps updates, in the output and the updates.
Kernel Scattering(const KernelSpec& spec, const std::array<Window, 3>& windows,
                  const Locator& locate, const RowWalk& slice) {
  const RowWalk chosen(windows[1].shape,
                       {windows[0].strides, windows[1].strides, windows[2].strides});
  const DType dtype = spec.outputs[0].whole.dtype;
  return [=, combine = CombinerOf(spec), size = SizeOf(dtype), from = spec.inputs[0].window(),
          to = spec.outputs[0].window()](Pointers data, const KernelContext& context) {
    if (data[0] != data[3] && !context.only_checks)
      Copy({dtype, data[0], from}, {dtype, data[3], to});
    chosen.ForEachElement([&](const RowWalk::Offsets& at) {
      const std::optional<int64_t> place = locate(data[1], windows[1].offset + at[1]);
      if (!place || context.only_checks) return;
      slice.ForEach([&](const RowWalk::Offsets& row) {
        const std::byte* update = data[2] + ((windows[2].offset + at[2] + row[1]) * size);
        std::byte* target = data[3] + ((windows[0].offset + at[0] + *place + row[0]) * size);
        if (combine != nullptr) {
          combine(update, slice.step(1), target, slice.step(0), slice.length());
        } else {
          CopyRow(update, slice.step(1), target, slice.step(0), slice.length(), size);
        }
      });
    });
  };
}

Kernel MakeScatterElements(const KernelSpec& spec) {
  const size_t axis = IntAttribute(spec.attributes, "axis", 0);
  const Operand& output = spec.outputs[0];
  const Operand& indices = spec.inputs[1];
  Box box = output.box;
  box.offset[axis] = 0;
  box.shape[axis] = indices.whole.shape[axis];
  box = Intersect(box, indices.box);
  const auto on_box = [&](const Operand& operand) {
    return Crop(operand.window(), Relative(box, operand.box));
  };
  return Scattering(spec, {Beside(output, box, axis), on_box(indices), on_box(spec.inputs[2])},
                    Locator(output, indices, axis, axis + 1), RowWalk({}, {{}, {}}));
}

Kernel MakeScatterNd(const KernelSpec& spec) {
  const Operand& output = spec.outputs[0];
  const Operand& indices = spec.inputs[1];
  const Operand& updates = spec.inputs[2];
  const size_t dims = indices.strides.size() - 1;
  const size_t end = indices.whole.shape.back();
  const auto outer = [&](const Shape& strides) {
    return Window{Part(indices.box.shape, 0, dims), Part(strides, 0, dims)};
  };
  return Scattering(spec, {outer(Shape(dims)), outer(indices.strides), outer(updates.strides)},
                    Locator(output, indices, 0, end),
                    RowWalk(Part(output.box.shape, end),
                            {Part(output.strides, end), Part(updates.strides, dims)}));
}

Kernel MakeSumAt(const KernelSpec& spec) {
  if (Kernel dense = InRows(spec, spec.outputs[0], SumRows)) return dense;
  const size_t axis = IntAttribute(spec.attributes, "axis", 0);
  const Operand& slices = spec.inputs[0];
  const Operand& indices = spec.inputs[1];
  const Operand& table = spec.outputs[0];
  const size_t inner = axis + indices.strides.size();
  const RowWalk chosen(Part(slices.box.shape, 0, inner),
                       {Joined(Part(table.strides, 0, axis), Shape(inner - axis)),
                        Joined(Shape(axis), indices.strides), Part(slices.strides, 0, inner)});
  const RowWalk slice(Part(table.box.shape, axis + 1),
                      {Part(table.strides, axis + 1), Part(slices.strides, inner)});
  return [=, locate = Locator(table, indices, axis, axis + 1), size = SizeOf(table.whole.dtype),
          add = AccumulateRowFor(Reduction::kSum, table.whole.dtype),
          count = NumElements(table.box.shape)](Pointers data, const KernelContext& /*context*/) {
    std::memset(data[2], 0, count * size);
    chosen.ForEachElement([&](const RowWalk::Offsets& at) {
      const std::optional<int64_t> place = locate(data[1], at[1]);
      if (!place) return;
      slice.ForEach([&](const RowWalk::Offsets& row) {
        add(data[0] + ((at[2] + row[1]) * size), slice.step(1),
            data[2] + ((at[0] + *place + row[0]) * size), slice.step(0), slice.length());
      });
    });
  };
}

}  // namespace

KernelTable IndexKernels() {
  return {{"Gather", MakeGather},
          {"GatherElements", MakeGatherElements},
          {"GatherND", MakeGatherNd},
          {"SumAt", MakeSumAt},
          {"ScatterElements", MakeScatterElements},
          {"ScatterND", MakeScatterNd},
          {"TakeAt", MakeGather},
          {"PutAt", MakeScatterNd}};
}

}  // namespace partita
