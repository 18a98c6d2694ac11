// Saves a checkpoint.
#pragma once

#include <filesystem>

#include "launch/checkpoint/single_file.h"

namespace partita {

// Collective. Each piece is written once, by a rank that holds it. The files get new names, and the
// index is replaced last, so the folder holds a whole checkpoint whenever the job may die.
void SaveCheckpoint(const std::filesystem::path& folder, const NamedTensors& tensors,
                    const SharedRanks& ranks);

}  // namespace partita
