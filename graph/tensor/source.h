// Tensors that have not been read yet: weights in a model, inputs in .npy files.
#pragma once

#include <cstdint>
#include <string>

#include "graph/tensor/tensor.h"
#include "graph/tensor/view.h"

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

}  // namespace partita
