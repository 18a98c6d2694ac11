// The cost model. Times are those of the rank with the largest shards, in closed form, and a plan's
// time is their sum. The search and the plan's report use these same functions.
#pragma once

#include <vector>

#include "graph/graph.h"
#include "planner/cost/machine.h"
#include "planner/placement.h"
#include "planner/redistribution.h"

namespace partita {

enum class Whereabouts : uint8_t {
  kComputed,  // Cached, if it is small.
  kInput,     // Of the graph. Neither this nor a constant is in a cache.
  kConstant,
  kFused,  // Never written to memory.
};

Whereabouts WhereaboutsOf(const Value& value);

// One rank's shards of an operator's operands.
struct Shards {
  Types inputs;
  Types outputs;
  std::vector<Whereabouts> places;  // Of the inputs, and then the outputs.
};

Shards LargestShards(const Graph& graph, const Node& node, const Placement& placement);

// Ranks drift apart while they compute, and each transfer waits for the last of its group. This
// adds that wait to the links' latency: 4% of a rank's share of the graph's typical kernel, the one
// at the middle of its time. Without it the search would buy transfers for gains that jitter takes
// back.
Machine WithDrift(Machine machine, const Graph& graph, int ranks);

double KernelSeconds(const Machine& machine, const OpDef& op, const Attributes& attributes,
                     const Shards& shards);

// Whether a transfer of such shards is one to merge with others: small, and between hosts.
bool IsMergeable(const Machine& machine, Pattern pattern, const Axes& group, int64_t bytes);
// Whether the hop gathers or reduces within each host, and crosses the network once for each.
bool WorksByHosts(const Machine& machine, const Hop& hop);

// A value that can wait pays a share of the latencies, where it is expected to be merged.
double HopSeconds(const Machine& machine, const Value& value, const Hop& hop);
// What a fused value costs besides its route, if it has one: it is written and read after all.
double SpillSeconds(const Machine& machine, const TensorType& type, const Layout& from,
                    const Layout& to);

double RouteSeconds(const Machine& machine, const Value& value, const Layout& from,
                    const Layout& to);

}  // namespace partita
