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
  kConstant,  // Or a steady input.
  kFused,     // Never written to memory.
};

Whereabouts WhereaboutsOf(const Value& value);

// One rank's shards of an operator's operands.
struct Shards {
  Types inputs;
  Types outputs;
  std::vector<Whereabouts> places;  // Of the inputs, and then the outputs.
  bool copies = false;              // As in Node.
  std::vector<Reread> rereads;      // Likewise.
};

Shards LargestShards(const Graph& graph, const Node& node, const Placement& placement);

// Ranks drift apart while they compute, and each transfer waits for the last of its group. This
// adds that wait to the links' latency. It is taken as 4% of a rank's share of a typical kernel:
// the median one, weighted by time. Without it, the search would add transfers for gains that
// jitter takes back.
Machine WithDrift(Machine machine, std::vector<double> kernels, int ranks);

// The time of each node on one rank, which is what WithDrift takes.
std::vector<double> UncutSeconds(const Machine& machine, const Graph& graph);

double KernelSeconds(const Machine& machine, const OpDef& op, const Attributes& attributes,
                     const Shards& shards);

// What a node's kernel exchanges, if it is cut so that it communicates.
struct Exchange {
  Axes group;
  Traffic most;
  double seconds = 0;
};
std::optional<Exchange> ExchangeOf(const Machine& machine, const Graph& graph, const Node& node,
                                   const Placement& placement);

bool CrossesHosts(const Machine& machine, const Axes& group);

// Whether a transfer of such shards is one to merge with others: small, and between hosts.
bool IsMergeable(const Machine& machine, Pattern pattern, const Axes& group, int64_t bytes);
// Whether the hop gathers or reduces within each host, and crosses the network once for each.
bool WorksByHosts(const Machine& machine, const Hop& hop);

// A gradient that will be merged with others (Value::can_wait) pays only its share of the
// latencies.
double HopSeconds(const Machine& machine, const Value& value, const Hop& hop);
// A value inside a fusion normally never reaches memory. If it changes its layout it does, and this
// is the price of writing and reading it.
double SpillSeconds(const Machine& machine, const TensorType& type, const Layout& from,
                    const Layout& to);

// The price of having an input or a constant in this layout, beyond that of reading each element
// once. Only a layout that repeats shards, or that picks them out of their source in short
// stretches, has one.
double LoadSeconds(const Machine& machine, const Value& value, const Layout& layout, int ranks);

double RouteSeconds(const Machine& machine, const Value& value, const Layout& from,
                    const Layout& to);

}  // namespace partita
