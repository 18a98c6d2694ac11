// NumPy's .npy format.
#pragma once

#include <string>

#include "formats/tensor_file.h"

namespace partita {

// Reads only the header. Takes either memory order and either byte order. Throws InputError.
TensorFile OpenNpy(const std::string& path);

// What comes before the elements, in row-major order, of a tensor of this type.
std::string NpyHeader(const TensorType& type);

}  // namespace partita
