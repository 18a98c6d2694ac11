#include "planner/cost/machine.h"

#include "proto/json.h"
#include "proto/machine.pb.h"
#include "tensor/error.h"
#include "tensor/file.h"

namespace partita {
namespace {

using google::protobuf::FieldDescriptor;
using Proto = google::protobuf::Message;

// Calls `visit(message, field, number)` for each real number of a machine, with its place in a
// file.
template <typename Visit>
void ForEachNumber(Machine& machine, pb::MachineFile& file, Visit visit) {
  const auto field = [&](Proto& message, const char* name, double& number) {
    visit(message, message.GetDescriptor()->FindFieldByName(name), number);
  };
  const auto link = [&](Proto& message, Link& numbers) {
    field(message, "latency_seconds", numbers.latency_seconds);
    field(message, "message_seconds", numbers.message_seconds);
    field(message, "bytes_per_second", numbers.bytes_per_second);
  };
  field(file, "kernel_seconds", machine.kernel_seconds);
  field(file, "matrix_flops_per_second", machine.matrix_flops_per_second);
  field(file, "vector_ops_per_second", machine.vector_ops_per_second);
  field(file, "packing_bytes_per_second", machine.packing_bytes_per_second);
  field(file, "cache_bytes_per_second", machine.cache_bytes_per_second);
  field(file, "memory_bytes_per_second", machine.memory_bytes_per_second);
  field(file, "cache_bytes", machine.cache_bytes);
  field(file, "merged_bytes", machine.merged_bytes);
  link(*file.mutable_within_host(), machine.within_host);
  link(*file.mutable_between_hosts(), machine.between_hosts);
}

}  // namespace

Machine ReadMachineFile(const std::string& path) {
  pb::MachineFile file;
  ParseJsonFile(path, ReadText(path), kMachineFileVersion, file);
  if (file.ranks_per_host() < 0 || file.memory_bytes() < 0) {
    throw InputError("{}: ranks_per_host and memory_bytes cannot be negative", path);
  }
  Machine machine = {.ranks_per_host = file.ranks_per_host(), .memory_bytes = file.memory_bytes()};
  ForEachNumber(machine, file, [&](Proto& message, const FieldDescriptor* field, double& number) {
    if (!message.GetReflection()->HasField(message, field)) return;
    number = message.GetReflection()->GetDouble(message, field);
    const double least = field->name().ends_with("per_second") ? 1 : 0;
    if (number >= least && number <= 1e30) return;
    throw InputError("{}: {} must be from {} to 1e30, not {}", path, field->name(), least, number);
  });
  return machine;
}

std::string MachineFileText(const Machine& machine) {
  pb::MachineFile file;
  file.set_version(kMachineFileVersion);
  file.set_ranks_per_host(machine.ranks_per_host);
  file.set_memory_bytes(machine.memory_bytes);
  Machine numbers = machine;
  ForEachNumber(numbers, file, [](Proto& message, const FieldDescriptor* field, double number) {
    message.GetReflection()->SetDouble(&message, field, std::stod(fmt::format("{:.4g}", number)));
  });
  return ToJson(file);
}

}  // namespace partita
