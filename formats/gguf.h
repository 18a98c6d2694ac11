// The GGUF format, versions 2 and 3, in which llama.cpp keeps a model.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "tensor/source.h"

namespace partita {

// Integers of every width, and bools, are int64.
using GgufValue = std::variant<int64_t, double, std::string, std::vector<int64_t>,
                               std::vector<double>, std::vector<std::string>>;

struct GgufTensor {
  // The outermost dimension comes first. Quantised weights are uint8 [..., blocks, bytes].
  Source source;
  std::string format;  // The name of a BlockFormat, or empty for floats.
};

struct GgufModel {
  std::map<std::string, GgufValue> metadata;
  std::map<std::string, GgufTensor> tensors;
};

// Reads only the headers: of this file and, if it is the first part of a split model, of the others
// beside it. Throws InputError.
GgufModel ReadGguf(const std::string& path);

}  // namespace partita
