// The safetensors format.
#pragma once

#include <string>

#include "graph/tensor/source.h"

namespace partita {

// The tensor of that name, or the file's only one. Reads only the header. Throws InputError.
Source OpenSafetensors(const std::string& path, const std::string& name);

}  // namespace partita
