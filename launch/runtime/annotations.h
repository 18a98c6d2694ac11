// Translates between ONNX's annotations for several devices and Partita's pins and plans. A device
// is a rank.
#pragma once

#include "formats/onnx/devices.h"
#include "planner/strategy/strategy.h"
#include "proto/plan.pb.h"

namespace partita {

// The pins of the model's configuration for so many ranks. `graph` is the model's, or as much of it
// as has been imported. What cannot be followed is left to the planner, with a warning.
std::vector<StrategyEntry> PinsOfModel(const ParsedModel& model, const Graph& graph, int ranks,
                                       std::vector<std::string>& warnings);

// How the plan cuts the nodes of the model whose graph this is, and their stages.
DeviceConfiguration ConfigurationOf(const pb::Plan& plan, const Graph& graph);

}  // namespace partita
