#include "planner/cost/cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace partita {
namespace {

// A view is free, but is charged this token amount so that, among plans that are equally fast, the
// one with the smaller shards wins.
constexpr double kViewSecondsPerByte = 1e-14;

double SecondsPerByte(const Machine& machine, double bytes) {
  return 1 / (bytes <= machine.cache_bytes ? machine.cache_bytes_per_second
                                           : machine.memory_bytes_per_second);
}

// The fraction of one merged transfer that these bytes fill, and at least a sixteenth. Such a
// transfer carries a quarter of merged_bytes.
double MergedShare(const Machine& machine, int64_t bytes) {
  return std::max(4 * static_cast<double>(bytes), machine.merged_bytes / 16) / machine.merged_bytes;
}

// How many members of a group are on one rank's host, that rank included.
int MembersOnHost(const Axes& group, int ranks_per_host) {
  int members = 1;
  for (const Axis& axis : group) {
    if (ranks_per_host == 0) {
      members *= axis.size;
    } else if (ranks_per_host % axis.stride == 0) {
      members *= std::gcd(axis.size, ranks_per_host / axis.stride);
    }
  }
  return members;
}

Shards WholeOperands(const Graph& graph, const Node& node) {
  Shards whole = {
      graph.types(node.inputs), graph.types(node.outputs), {}, node.copies, node.rereads};
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) whole.places.push_back(WhereaboutsOf(graph.values[value]));
  }
  return whole;
}

double AccessSeconds(const Machine& machine, Whereabouts place, double bytes) {
  if (place == Whereabouts::kFused) return 0;
  return place == Whereabouts::kComputed ? bytes * SecondsPerByte(machine, bytes)
                                         : bytes / machine.memory_bytes_per_second;
}

// What the last-level cache cannot absorb crosses the bus twice: a line is fetched before it is
// written, and stored afterwards. A core's share of that cache is a few times `cache_bytes`.
double WriteBackSeconds(const Machine& machine, double bytes) {
  return std::max(bytes - (4 * machine.cache_bytes), 0.0) / machine.memory_bytes_per_second;
}

double CopySeconds(const Machine& machine, double bytes) {
  return (2 * bytes * SecondsPerByte(machine, bytes)) + WriteBackSeconds(machine, bytes);
}

double MissSeconds(const Machine& machine, double jumps, double table_bytes) {
  // Each jump into a table that no cache holds waits for memory, as long as this many bytes take.
  // But many jumps meet lines that earlier ones have fetched.
  constexpr double kBytesOfAMiss = 2048;
  const double uncached = std::max(table_bytes - machine.cache_bytes, 0.0);
  return std::min(jumps * kBytesOfAMiss, 5 * uncached) / machine.memory_bytes_per_second;
}

// A shard's elements follow each other, in the whole tensor, for so many bytes.
double StretchBytes(const TensorType& type, const Shape& shard) {
  int64_t bytes = SizeOf(type.dtype);
  for (size_t d = shard.size(); d-- > 0;) {
    bytes *= shard[d];
    if (shard[d] != type.shape[d]) break;
  }
  return static_cast<double>(bytes);
}

}  // namespace

Whereabouts WhereaboutsOf(const Value& value) {
  if (value.constant || value.steady) return Whereabouts::kConstant;
  if (value.input || value.views_loaded) return Whereabouts::kInput;
  return value.fused ? Whereabouts::kFused : Whereabouts::kComputed;
}

Shards LargestShards(const Graph& graph, const Node& node, const Placement& placement) {
  Shards shards = WholeOperands(graph, node);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    shards.inputs[i].shape = LargestShard(shards.inputs[i].shape, placement.inputs[i]);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    shards.outputs[i].shape = LargestShard(shards.outputs[i].shape, placement.computed[i]);
  }
  return shards;
}

std::vector<double> UncutSeconds(const Machine& machine, const Graph& graph) {
  std::vector<double> kernels;
  for (const Node& node : graph.nodes) {
    kernels.push_back(
        KernelSeconds(machine, *node.op, node.attributes, WholeOperands(graph, node)));
  }
  return kernels;
}

Machine WithDrift(Machine machine, std::vector<double> kernels, int ranks) {
  constexpr double kDrift = 0.04;
  kernels.push_back(0);
  std::ranges::sort(kernels);
  std::vector<double> elapsed(kernels.size());
  std::partial_sum(kernels.begin(), kernels.end(), elapsed.begin());
  const double typical =
      kernels[std::ranges::lower_bound(elapsed, elapsed.back() / 2) - elapsed.begin()];
  machine.within_host.latency_seconds += kDrift * typical / ranks;
  machine.between_hosts.latency_seconds += kDrift * typical / ranks;
  return machine;
}

double KernelSeconds(const Machine& machine, const OpDef& op, const Attributes& attributes,
                     const Shards& shards) {
  if (op.view != nullptr) {
    return (kViewSecondsPerByte * static_cast<double>(shards.inputs[0].bytes())) +
           (shards.copies ? CopySeconds(machine, static_cast<double>(shards.outputs[0].bytes()))
                          : 0);
  }
  const Work work = WorkOf(op, shards.inputs, shards.outputs, attributes);
  const bool packed = op.packing != nullptr && shards.places[1] == Whereabouts::kConstant &&
                      !op.packing(1, shards.inputs, attributes).empty();
  double multiplying = work.matrix_flops / machine.matrix_flops_per_second;
  double seconds = machine.kernel_seconds + (work.vector_ops / machine.vector_ops_per_second) +
                   (packed ? 0 : work.packed_bytes / machine.packing_bytes_per_second);
  for (size_t i = 0; i < shards.places.size(); ++i) {
    const size_t inputs = shards.inputs.size();
    const Reread reread = i < shards.rereads.size() ? shards.rereads[i] : Reread::kNo;
    if (reread == Reread::kAtOnce) continue;
    // A kernel that patches an input without reading it works in place, and writes little.
    if (i >= inputs && op.patches && work.bytes_read[0] == 0) continue;
    const bool recent = reread == Reread::kSoon && shards.places[i] != Whereabouts::kFused;
    const double access = AccessSeconds(
        machine, recent ? Whereabouts::kComputed : shards.places[i],
        i < inputs ? work.bytes_read[i] : static_cast<double>(shards.outputs[i - inputs].bytes()));
    // Packed weights are fetched while the product runs, so the shorter time is mostly hidden.
    if (packed && i == 1) {
      multiplying = std::hypot(multiplying, access);
    } else {
      seconds += access;
    }
    if (i >= inputs && shards.places[i] != Whereabouts::kFused)
      seconds += WriteBackSeconds(machine, static_cast<double>(shards.outputs[i - inputs].bytes()));
  }
  return seconds + MissSeconds(machine, work.lookups, work.table_bytes) + multiplying;
}

std::optional<Exchange> ExchangeOf(const Machine& machine, const Graph& graph, const Node& node,
                                   const Placement& placement) {
  const Axes group = ExchangeAxes(node.rule, placement.sharding);
  if (group.empty()) return std::nullopt;
  const Shards shards = LargestShards(graph, node, placement);
  const int members = CountOf(group);
  const Traffic most = node.op->traffic(shards.inputs, shards.outputs, node.attributes, members);
  // Without a sample of the indices, all of them count as crossing.
  const auto crossing = std::ranges::count_if(node.picks, [&](const std::array<double, 2>& pick) {
    return std::floor(pick[0] * members) != std::floor(pick[1] * members);
  });
  const double share = node.rule.shared ? 1 - (1.0 / members)
                                        : static_cast<double>(crossing + 1) /
                                              static_cast<double>(node.picks.size() + 1);
  const double bytes = share * static_cast<double>(most.bytes);
  const Link& link = CrossesHosts(machine, group) ? machine.between_hosts : machine.within_host;
  // In each round, the members first agree on something, such as that their indices are the same.
  const double messages = std::ceil(std::log2(members)) + members - 1;
  // A row that crosses takes a jump on its owner, and another on the rank that picks it.
  const Work work = WorkOf(*node.op, shards.inputs, shards.outputs, node.attributes);
  const double misses = MissSeconds(machine, 2 * share * work.lookups, work.table_bytes);
  return Exchange{group, most,
                  link.latency_seconds +
                      (static_cast<double>(most.rounds) * messages * link.message_seconds) +
                      (bytes / link.bytes_per_second) + CopySeconds(machine, bytes) + misses};
}

double SpillSeconds(const Machine& machine, const TensorType& type, const Layout& from,
                    const Layout& to) {
  const auto access = [&](const Layout& layout) {
    return AccessSeconds(machine, Whereabouts::kComputed,
                         static_cast<double>(LargestShardBytes(type, layout)));
  };
  return from == to ? 0 : access(from) + access(to);
}

bool CrossesHosts(const Machine& machine, const Axes& group) {
  return MembersOnHost(group, machine.ranks_per_host) < CountOf(group);
}

bool IsMergeable(const Machine& machine, Pattern pattern, const Axes& group, int64_t bytes) {
  return AlgorithmOf(pattern).gathers_or_reduces && CrossesHosts(machine, group) &&
         MergedShare(machine, bytes) <= 1;
}

bool WorksByHosts(const Machine& machine, const Hop& hop) {
  const int near = MembersOnHost(hop.group, machine.ranks_per_host);
  return near > 1 && near < CountOf(hop.group) && AlgorithmOf(hop.pattern).gathers_or_reduces;
}

double HopSeconds(const Machine& machine, const Value& value, const Hop& hop) {
  const TensorType& type = value.type;
  // A product packs anew, in each run, any part of a tied table that is not the one it is held in.
  const double packing = value.tied ? static_cast<double>(LargestShardBytes(type, hop.to)) /
                                          machine.packing_bytes_per_second
                                    : 0;
  if (hop.pattern == Pattern::kSlice) return packing;
  const double members = CountOf(hop.group);
  const Effort effort = AlgorithmOf(hop.pattern).effort(type, hop);
  if (effort.peers == 0) return 0;
  // See PlanBuilder::AddHop.
  const double densifying =
      value.strided && !HasHalo(hop.to)
          ? CopySeconds(machine, static_cast<double>(LargestShardBytes(type, hop.from)))
          : 0;
  const double near = MembersOnHost(hop.group, machine.ranks_per_host);
  // The fraction of the traffic that crosses the network.
  const double far = (members - near) / (WorksByHosts(machine, hop) ? near : 1) / (members - 1);
  const int64_t larger =
      std::max(LargestShardBytes(type, hop.from), LargestShardBytes(type, hop.to));
  const double share = value.can_wait && IsMergeable(machine, hop.pattern, hop.group, larger)
                           ? MergedShare(machine, larger)
                           : 1;
  const auto over = [&](const Link& link) {
    return (share * effort.rounds * effort.peers * link.message_seconds) +
           (effort.bytes_received / link.bytes_per_second);
  };
  return (share * effort.latencies *
          (far > 0 ? machine.between_hosts : machine.within_host).latency_seconds) +
         (far * over(machine.between_hosts)) + ((1 - far) * over(machine.within_host)) +
         densifying + packing +
         (2 * effort.bytes_handled *
          SecondsPerByte(machine, static_cast<double>(LargestShardBytes(type, hop.to))));
}

double LoadSeconds(const Machine& machine, const Value& value, const Layout& layout, int ranks) {
  constexpr double kRunsOfAWeight = 1000;
  constexpr double kWorstGapBytes = 1024;  // Skipping a wider gap costs no more than reading this.
  // Reading a shard on several ranks is priced just under fetching it from one of them. So a
  // tensor is read whole where the plan needs it whole, but not merely to save the halos.
  constexpr double kShareOfFetching = 0.9;
  const Shape shard = LargestShard(value.type.shape, layout);
  const auto bytes = static_cast<double>(NumElements(shard) * SizeOf(value.type.dtype));
  if (bytes == 0) return 0;
  const double stretch = StretchBytes(value.type, shard);
  const double repeats = static_cast<double>(ranks) / CountOf(CutAxes(layout));
  double seconds = 0;
  if (repeats > 1) {
    seconds = (bytes * (1 - (1 / repeats)) / machine.within_host.bytes_per_second) +
              CopySeconds(machine, bytes / repeats);
  }
  seconds *= value.for_one_run ? kShareOfFetching : 1 / kRunsOfAWeight;
  // A small copy stays in the cache. Leaving it out gives the same plan from a file and from
  // memory.
  constexpr int64_t kLargeBytes = 1 << 20;
  if (value.borrowed && stretch < bytes && value.type.bytes() >= kLargeBytes)
    seconds += CopySeconds(machine, bytes);
  const double gaps = std::min(((bytes / stretch) - 1) * kWorstGapBytes,
                               static_cast<double>(value.type.bytes()) - bytes);
  return seconds + (gaps / machine.memory_bytes_per_second / kRunsOfAWeight);
}

double RouteSeconds(const Machine& machine, const Value& value, const Layout& from,
                    const Layout& to) {
  double seconds = 0;
  for (const Hop& hop : Route(value.type.shape, from, to))
    seconds += HopSeconds(machine, value, hop);
  return seconds;
}

}  // namespace partita
