// Partita's own float32 matrix product. Its second operand comes in panels: a few vectors of
// columns, row after row. A constant is packed so once, and a convolution packs its windows.
#pragma once

#include <cstdint>
#include <functional>

#include "engine/kernels/gemm.h"
#include "tensor/view.h"

namespace partita {

// A multiple of the panel width of every instruction set.
inline constexpr int64_t kWidestPanel = 64;

// Of the instruction set that is in use.
int64_t FloatsInVector();
int64_t FloatsInPanel();  // Its width.

// A part of the second operand, and where it goes: row after row, `stride` apart.
struct Panel {
  int64_t row = 0;
  int64_t depth = 0;
  int64_t column = 0;
  int64_t width = 0;
  int64_t stride = 0;  // The width, in whole vectors. The rest is to be filled too.
  float* to = nullptr;
};

// Where the rows of the next panel will be read, so that they can be fetched meanwhile.
struct Upcoming {
  const float* first = nullptr;
  int64_t stride = 0;
};

// The second operand: either already `packed` by PackInto, or a function that packs one panel when
// it is needed.
struct Panels {
  const float* packed = nullptr;
  std::function<Upcoming(const Panel&)> pack;
  int64_t unit = 1;  // A panel's rows begin and end at multiples of this.
};

// c = a b, where c is dense and no size is 0. The rows of a are consecutive or, if it is
// `transposed` and b is not packed, its columns.
void PanelGemm(const GemmSize& size, const float* a, int64_t a_leading, const Panels& b, float* c,
               bool transposed = false);

// The same for a `packed` matrix of float32 or of 16-bit floats.
void PackedGemm(const GemmSize& size, const float* a, int64_t a_leading, DType dtype,
                const std::byte* packed, float* c);

// The panels of a matrix that lies in memory.
Panels PanelsOf(const GemmOperand& b);

// A packed matrix has the size of a dense one, and kernels may read this far past its end.
inline constexpr int64_t kPackedSlackBytes = 64;

// Copies the `box` of a matrix of `shape` to its place among the panels.
void PackInto(const View& values, const Box& box, const Shape& shape, std::byte* packed);
// The reverse.
void UnpackInto(std::byte* packed, const Box& box, const Shape& shape, const View& values);

}  // namespace partita
