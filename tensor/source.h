// Tensors that have not been read yet: weights in a model, inputs in .npy files.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "tensor/tensor.h"
#include "tensor/view.h"

namespace partita {

// A range of a file, or a buffer, seen through a window. Transposing or slicing a Source changes
// only the window, and reading a box of it touches little more than that box's bytes.
struct Source {
  DType dtype = DType::kFloat32;
  Window window;
  Buffer buffer;         // Null if the elements are in a file.
  std::string path;      // The file.
  int64_t position = 0;  // The byte of the file at which the window's offsets start.

  TensorType type() const { return {dtype, window.shape}; }
};

Source InMemory(const Tensor& tensor);
Source InFile(const TensorType& type, const std::string& path, int64_t position);

// Fills `into`, which has the box's shape.
void ReadBox(const Source& source, const Box& box, const View& into);
Tensor ReadWhole(const Source& source);

// Writes one box of a tensor into a view of that box's shape.
using Feed = std::function<void(const Box& box, const View& into)>;

Feed FeedFrom(Source source);

// Tensors are streamed in slabs of this size, so that none has to be whole in memory.
inline constexpr int64_t kSlabBytes = int64_t{8} << 20;

}  // namespace partita
