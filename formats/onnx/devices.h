// ONNX's annotations for several devices: reading them from a model, and writing them into one.
#pragma once

#include <map>
#include <string>

#include "formats/onnx/import.h"
#include "proto/devices.pb.h"

namespace partita {

struct DeviceConfiguration {
  std::string name;
  int devices = 0;
  std::map<std::string, pb::NodeDevices::Configuration> nodes;  // By their first outputs.
};

// Those of the nodes of its main graph. Warns of what names an unknown configuration or tensor.
std::vector<DeviceConfiguration> DeviceConfigurationsOf(const ParsedModel& parsed,
                                                        std::vector<std::string>& warnings);

// Writes a binary copy of the model at `path` that has this configuration and no other. Throws
// InputError if the copy would not find the model's external data.
void WriteWithDevices(const std::string& path, const DeviceConfiguration& configuration,
                      const std::string& copy);

}  // namespace partita
