// Loads a checkpoint, on any number of ranks.
#pragma once

#include <filesystem>

#include "formats/safetensors.h"
#include "launch/checkpoint/single_file.h"

namespace partita {

// Collective. The wanted tensors of a checkpoint's folder, a plain safetensors file, or a Hugging
// Face folder or its index, read now and spread evenly over the ranks. Throws InputError that names
// any missing or damaged piece.
NamedTensors LoadCheckpoint(const std::filesystem::path& path, const NameFilter& wanted,
                            const SharedRanks& ranks);

}  // namespace partita
