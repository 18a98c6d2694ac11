// Delivers a run's results through rank 0, a slab at a time.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "collectives/communicator.h"
#include "engine/store/sharded_tensor.h"
#include "proto/plan.pb.h"

namespace partita {

// `folder`/NAME.npy for each output. A slash or a control character in a name becomes an
// underscore, and a number is added where two would be the same.
std::vector<std::filesystem::path> OutputPaths(const pb::Plan& plan,
                                               const std::filesystem::path& folder);

// Collective. Returns, on rank 0, a line about each output. Unless `folder` is empty it also
// writes the files, none of which appears before all are complete.
std::string DeliverOutputs(Communicator& comm, const pb::Plan& plan,
                           std::span<const ShardedTensor> outputs,
                           const std::filesystem::path& folder);

}  // namespace partita
