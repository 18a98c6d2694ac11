#include "engine/kernels/packing.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/kernels/simd/block_gemm.h"
#include "engine/kernels/simd/panel_gemm.h"
#include "engine/kernels/simd/strips.h"
#include "graph/define/packings.h"

namespace partita {
namespace {

// Each filter becomes [channels / 4, taps, 4], filled up with zeros.
void PackFilters(const View& filters, std::byte* to) {
  const Shape& shape = filters.window.shape;
  Shape quads = shape;
  quads[1] = DivideUp(shape[1], 4);
  if (shape[1] % 4 != 0) std::memset(to, 0, 4 * NumElements(quads));
  for (int64_t c = 0; c < std::min<int64_t>(shape[1], 4); ++c) {
    View from = filters;
    from.window.offset += c * from.window.strides[1];
    from.window.shape[1] = DivideUp(shape[1] - c, 4);
    from.window.strides[1] *= 4;
    Window target = {from.window.shape, DenseWindow(quads).strides, c};
    for (int64_t& stride : target.strides) stride *= 4;
    Copy(from, {filters.dtype, to, target});
  }
}

struct Form {
  size_t axis;     // Along which the tensor has the columns.
  int64_t stride;  // From one position along it to the next, in elements.
  int64_t unit;    // The positions are filled up to a multiple of this.
  // Packs some whole columns.
  std::function<void(const View& values, std::byte* to)> pack;
};

Form FormOf(std::string_view packing, const Shape& shape);

bool IsStack(std::string_view packing, const Shape& shape) {
  return packing == kStackedPanels || (FindBlockFormat(packing) != nullptr && shape.size() == 4);
}

// The matrices of a stack are packed one after another.
Form FormOfStack(std::string_view packing, const Shape& shape) {
  const bool turned = packing == kStackedPanels;
  const Shape matrix = turned ? Shape{shape[2], shape[1]} : Shape(shape.begin() + 1, shape.end());
  const Form each = FormOf(turned ? kPanels : packing, matrix);
  const int64_t stride = RoundUp(shape[1], each.unit) * each.stride;
  return {0, stride, 1, [=](const View& values, std::byte* to) {
            const Window& all = values.window;
            View one = {values.dtype,
                        values.base,
                        {{all.shape.begin() + 1, all.shape.end()},
                         {all.strides.begin() + 1, all.strides.end()}}};
            for (int64_t i = 0; i < all.shape[0]; ++i) {
              one.window.offset = all.offset + (i * all.strides[0]);
              each.pack(turned ? Turned(one) : one, to + (i * stride * SizeOf(values.dtype)));
            }
          }};
}

Form FormOf(std::string_view packing, const Shape& shape) {
  if (IsStack(packing, shape)) return FormOfStack(packing, shape);
  if (packing == kPanels) {
    return {1, shape[0], 1, [](const View& values, std::byte* to) {
              PackInto(values, WholeBox(values.window.shape), values.window.shape, to);
            }};
  }
  if (packing == kByteStrips) {
    return {1, RoundUp(shape[0], kStripDepthUnit), StripColumns(),
            [](const View& values, std::byte* to) { PackByteStrips(Turned(values), to); }};
  }
  if (packing == kScaleStrips) return {0, shape[1], StripColumns(), PackElementStrips};
  if (packing == kByteFilters)
    return {0, RoundUp(shape[1], 4) * NumElements({shape.begin() + 2, shape.end()}), 1,
            PackFilters};
  const BlockFormat* format = FindBlockFormat(packing);
  return {0, shape[1] * shape[2], StripColumns(),
          [format](const View& values, std::byte* to) { PackBlockStrips(*format, values, to); }};
}

Buffer AllocateFor(const Form& form, const TensorType& type, const Allocator& allocate) {
  const int64_t bytes =
      RoundUp(type.shape[form.axis], form.unit) * form.stride * SizeOf(type.dtype);
  Buffer packed = allocate(bytes + kPackedSlackBytes);
  std::memset(packed.get() + bytes, 0, kPackedSlackBytes);
  return packed;
}

}  // namespace

Operand PackedOperand(std::string_view packing, const TensorType& whole, const Box& box) {
  Shape strides(box.shape.size());
  if (packing != kTurnedPanels) {
    const Form form = FormOf(packing, box.shape);
    strides[form.axis] = form.stride;
  }
  return {whole, box, strides, packing};
}

void UnpackRow(const Operand& table, std::byte* packed, int64_t row, std::byte* to) {
  const Shape& shape = table.box.shape;
  if (table.packing == kTurnedPanels) {
    UnpackInto(packed, {{0, row}, {shape[1], 1}}, {shape[1], shape[0]},
               {table.whole.dtype, to, DenseWindow({shape[1], 1})});
  } else {
    UnpackBlocks(*FindBlockFormat(table.packing), packed, shape[1], row, to);
  }
}

Buffer Pack(std::string_view packing, const TensorType& type, const Feed& feed, bool by_columns,
            const Allocator& allocate) {
  constexpr int64_t kSlabElements = int64_t{1} << 17;
  constexpr int64_t kNarrowSlabElements = int64_t{1} << 21;  // So that reads across rows are long.
  const Form form = FormOf(packing, type.shape);
  Buffer packed = AllocateFor(form, type, allocate);
  if (packing == kPanels && !by_columns) {
    ForEachSlab(type.shape, kSlabElements, [&](const Box& slab) {
      const Tensor values({type.dtype, slab.shape});
      feed(slab, values.view());
      PackInto(values.view(), slab, type.shape, packed.get());
    });
    return packed;
  }
  const int64_t elements = by_columns ? kSlabElements : kNarrowSlabElements;
  const int64_t step = RoundUp(DivideUp(elements, std::max<int64_t>(form.stride, 1)),
                               IsStack(packing, type.shape) ? 1 : kWidestPanel);
  for (int64_t first = 0; first < type.shape[form.axis]; first += step) {
    Box slab = WholeBox(type.shape);
    slab.offset[form.axis] = first;
    slab.shape[form.axis] = std::min(step, type.shape[form.axis] - first);
    const bool turns = by_columns && form.axis == 1;
    const Tensor values({type.dtype, turns ? Shape{slab.shape[1], slab.shape[0]} : slab.shape});
    const View view = turns ? Turned(values.view()) : values.view();
    feed(slab, view);
    form.pack(view, packed.get() + (first * form.stride * SizeOf(type.dtype)));
  }
  return packed;
}

PackedInput::PackedInput(std::string_view packing, const Operand& operand, std::byte* data)
    : data_(data) {
  if (!operand.packed())
    *this = PackedInput(packing, {operand.whole.dtype, data, operand.window()});
}

PackedInput::PackedInput(std::string_view packing, const View& values) {
  const Form form = FormOf(packing, values.window.shape);
  copy_ = AllocateFor(form, {values.dtype, values.window.shape}, Allocate);
  form.pack(values, copy_.get());
  data_ = copy_.get();
}

}  // namespace partita
