// The safetensors format.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "tensor/source.h"

namespace partita {

// The tensor of that name, or the file's only one, and what it is called. Reads only the header.
// Throws InputError.
std::pair<std::string, Source> OpenSafetensors(const std::string& path, const std::string& name);

using NameFilter = std::function<bool(const std::string& name)>;

// The same for all tensors that are wanted.
std::map<std::string, Source> ListSafetensors(const std::string& path, const NameFilter& wanted);

// The start of a file, which the tensors' elements are to follow in this order.
struct SafetensorsHeader {
  std::string bytes;
  std::vector<std::string> order;
};

SafetensorsHeader HeaderFor(const std::map<std::string, TensorType>& tensors);

}  // namespace partita
