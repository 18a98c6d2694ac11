// Writes tensors to one file, a few megabytes at a time, so that no rank holds one whole.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "launch/runtime/global_tensor.h"

namespace partita {

using NamedTensors = std::map<std::string, GlobalTensor>;

// Collective. The ranks that save these tensors: the job's if any is sharded over that, and else
// `ranks`. Throws unless all processes have the same tensors.
SharedRanks AgreeToSave(const std::filesystem::path& path, const NamedTensors& tensors,
                        const SharedRanks& ranks);

// Collective over those ranks, of which rank 0 writes.
void SaveNpy(const std::filesystem::path& path, const GlobalTensor& tensor,
             const SharedRanks& ranks);
void SaveSafetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                     const SharedRanks& ranks);

}  // namespace partita
