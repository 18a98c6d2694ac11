// A tensor in one of the files that people save them in.
#pragma once

#include <string>

#include "tensor/source.h"

namespace partita {

struct TensorFile {
  TensorType type;
  Feed feed;
  std::string name;  // Empty if the file gives the tensor none.
};

// Reads only the header of a .safetensors file, of ONNX's .pb, or else of a .npy file. `name`
// chooses among several tensors. Throws InputError.
TensorFile OpenTensorFile(const std::string& path, const std::string& name = "");

// The one conversion that may round: from float64 to float32.
bool Rounds(DType from, DType to);

// The feed throws InputError, which starts with `what`, for a value that the dtype cannot hold.
TensorFile Converted(TensorFile file, DType to, const std::string& what);

}  // namespace partita
