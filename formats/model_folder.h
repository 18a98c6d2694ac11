// Weights as Hugging Face's libraries save them: a folder with one safetensors file, or with
// several and an index that says which has each tensor.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "formats/safetensors.h"

namespace partita {

// The folder's index or its one file of weights, if it is such a folder.
std::optional<std::filesystem::path> WeightsIn(const std::filesystem::path& folder);

// The wanted tensors of an index, whose name ends in ".json", or of a safetensors file.
std::map<std::string, Source> ListWeights(const std::filesystem::path& file,
                                          const NameFilter& wanted);

}  // namespace partita
