#include "formats/onnx/devices.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "formats/onnx/model_file.h"
#include "formats/output_file.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tensor/text.h"

namespace partita {
namespace {

constexpr int kFirstIrWithDevices = 11;

template <typename Newer>
Newer NewerFields(const google::protobuf::UnknownFieldSet& unknown) {
  std::string bytes;
  Newer fields;
  if (!unknown.SerializeToString(&bytes) || !fields.ParseFromString(bytes))
    throw InputError("the model's device configurations are damaged");
  return fields;
}

// With all that the file holds, unlike ReadModelFile.
onnx::ModelProto ReadWithWeights(const std::string& path) {
  const InputFile file(path);
  onnx::ModelProto model;
  const bool binary = !HasExtension(path, ".onnxtxt") && !HasExtension(path, ".onnxtext") &&
                      model.ParseFromString(file.Read(0, file.size())) && model.has_graph();
  return binary ? model : ReadModelFile(path);
}

}  // namespace

std::vector<DeviceConfiguration> DeviceConfigurationsOf(const ParsedModel& parsed,
                                                        std::vector<std::string>& warnings) {
  std::vector<DeviceConfiguration> all;
  std::set<std::string> unknown;
  const auto of_model = NewerFields<pb::ModelDevices>(parsed.model.unknown_fields());
  for (const pb::ModelDevices::Configuration& given : of_model.configuration())
    all.push_back({given.name(), given.num_devices()});
  for (const onnx::NodeProto& node : parsed.model.graph().node()) {
    if (node.output().empty() || node.unknown_fields().empty()) continue;
    const auto of_node = NewerFields<pb::NodeDevices>(node.unknown_fields());
    for (const pb::NodeDevices::Configuration& own : of_node.device_configurations()) {
      const auto named = std::ranges::find(all, own.configuration_id(), &DeviceConfiguration::name);
      if (named != all.end()) {
        named->nodes[node.output(0)] = own;
      } else {
        unknown.insert(own.configuration_id());
      }
      for (const pb::NodeDevices::Spec& spec : own.sharding_spec()) {
        const std::string& name = spec.tensor_name();
        if (std::ranges::count(node.input(), name) + std::ranges::count(node.output(), name) > 0)
          continue;
        warnings.push_back(
            fmt::format("the model's sharding of \"{}\" is ignored: the node that makes \"{}\" has "
                        "no such tensor",
                        Printable(name), Printable(node.output(0))));
      }
    }
  }
  for (const std::string& name : unknown) {
    warnings.push_back(
        fmt::format("the model has no device configuration \"{}\", so the nodes' annotations for "
                    "it are ignored",
                    Printable(name)));
  }
  return all;
}

void WriteWithDevices(const std::string& path, const DeviceConfiguration& configuration,
                      const std::string& copy) {
  const auto folder = [](const std::string& file) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(file).parent_path());
  };
  if (!HasExtension(copy, ".onnx"))
    throw InputError("{} must end in .onnx: an annotated model is written as binary", copy);
  onnx::ModelProto model = ReadWithWeights(path);
  if (!ExternalFilesOf(model.graph()).empty() && folder(path) != folder(copy)) {
    throw InputError("{} has external data, so its copy must be in the same folder, unlike {}",
                     path, copy);
  }
  pb::ModelDevices of_model;
  pb::ModelDevices::Configuration& added = *of_model.add_configuration();
  added.set_name(configuration.name);
  added.set_num_devices(configuration.devices);
  model.mutable_unknown_fields()->DeleteByNumber(pb::ModelDevices::kConfigurationFieldNumber);
  model.MergeFromString(of_model.SerializeAsString());
  model.set_ir_version(std::max<int64_t>(model.ir_version(), kFirstIrWithDevices));
  for (onnx::NodeProto& node : *model.mutable_graph()->mutable_node()) {
    node.mutable_unknown_fields()->DeleteByNumber(
        pb::NodeDevices::kDeviceConfigurationsFieldNumber);
    const auto own = configuration.nodes.find(node.output().empty() ? "" : node.output(0));
    if (own == configuration.nodes.end()) continue;
    pb::NodeDevices of_node;
    (*of_node.add_device_configurations() = own->second).set_configuration_id(configuration.name);
    node.MergeFromString(of_node.SerializeAsString());
  }
  WriteFile(copy, model.SerializeAsString());
}

}  // namespace partita
