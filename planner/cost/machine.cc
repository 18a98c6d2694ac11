#include "planner/cost/machine.h"

#include <algorithm>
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
  if (!file.hosts().empty() && file.has_version() && file.version() < 2)
    throw InputError("{}: \"hosts\" needs \"version\": 2", path);
  int64_t ranks = 0;
  for (const pb::MachineFile::Host& host : file.hosts()) {
    const double speed = host.has_speed() ? host.speed() : 1;
    ranks += host.ranks();
    if (host.ranks() < 1 || ranks > kMaxRanks || !(speed >= 1e-6 && speed <= 1e6) ||
        host.memory_bytes() < 0) {
      throw InputError(
          "{}: hosts[{}] needs ranks from 1 on ({} in all at most), a speed from 1e-6 to 1e6, and "
          "memory_bytes from 0 on",
          path, machine.hosts.size(), kMaxRanks);
    }
    machine.hosts.push_back({host.ranks(), speed, host.memory_bytes()});
  }
  return machine;
}

std::vector<HostShare> HostsOf(const Machine& machine, int ranks) {
  std::vector<HostShare> hosts = machine.hosts;
  const int each = machine.ranks_per_host > 0 ? machine.ranks_per_host : ranks;
  for (int first = 0; machine.hosts.empty() && first < ranks; first += each)
    hosts.push_back({std::min(each, ranks - first)});
  return hosts;
}

Machine MachineOf(const Machine& machine, int ranks, const Team& team) {
  std::vector<HostShare> own;
  int first = 0;
  for (HostShare host : HostsOf(machine, ranks)) {
    const int start = std::max(std::exchange(first, first + host.ranks), team.first);
    host.ranks = std::min(first, team.first + team.size) - start;
    if (host.ranks > 0) own.push_back(host);
  }
  Machine seen = machine;
  seen.hosts.clear();
  if (team.size < ranks) {
    const auto differs = [&](const HostShare& host) { return host.ranks != own[0].ranks; };
    seen.ranks_per_host = own.size() > 1 ? own[0].ranks : 0;
    seen.scattered = own.size() > 1 && (machine.scattered || std::ranges::any_of(own, differs));
  }
  seen.memory_bytes = std::ranges::min(own, {}, &HostShare::memory_bytes).memory_bytes;
  return Faster(seen, std::ranges::min(own, {}, &HostShare::speed).speed);
}

Machine Faster(Machine machine, double speed) {
  machine.kernel_seconds /= speed;
  for (double* rate : {&machine.matrix_flops_per_second, &machine.vector_ops_per_second,
                       &machine.packing_bytes_per_second, &machine.cache_bytes_per_second,
                       &machine.memory_bytes_per_second})
    *rate *= speed;
  return machine;
}

std::string MachineFileText(const Machine& machine) {
  pb::MachineFile file;
  file.set_version(machine.hosts.empty() ? 1 : kMachineFileVersion);
  for (const HostShare& host : machine.hosts) {
    pb::MachineFile::Host& added = *file.add_hosts();
    added.set_ranks(host.ranks);
    added.set_speed(std::stod(fmt::format("{:.3g}", host.speed)));
    added.set_memory_bytes(host.memory_bytes);
  }
  file.set_ranks_per_host(machine.ranks_per_host);
  file.set_memory_bytes(machine.memory_bytes);
  Machine numbers = machine;
  ForEachNumber(numbers, file, [](Proto& message, const FieldDescriptor* field, double number) {
    message.GetReflection()->SetDouble(&message, field, std::stod(fmt::format("{:.4g}", number)));
  });
  std::string text = ToJson(file);
  // Readers of version 1 refuse a field that they do not know, even if it is empty.
  constexpr std::string_view kNoHosts = ",\n \"hosts\": []";
  if (const size_t at = text.find(kNoHosts); at != std::string::npos)
    text.erase(at, kNoHosts.size());
  return text;
}

}  // namespace partita
