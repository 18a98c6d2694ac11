// Each rate is measured on a small program, run by the real executor, whose time it dominates. The
// rate is then the one at which the cost model predicts that time, given the other rates.
#include "launch/command/calibrate.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "collectives/collectives.h"
#include "collectives/control.h"
#include "engine/evaluate.h"
#include "engine/random.h"
#include "launch/command/stopwatch.h"
#include "planner/planner.h"
#include "proto/codec.h"

namespace partita {
namespace {

constexpr int kRounds = 15;

// The slowest rank's time, on every rank.
double TimeTogether(Communicator& comm, const std::function<void()>& action,
                    std::vector<double>* own_times = nullptr) {
  Barrier(comm);
  const Tensor seconds = Scalar(DType::kFloat64, Timed(action));
  if (own_times != nullptr) own_times->push_back(seconds.elements<double>()[0]);
  std::vector<std::byte> scratch(comm.size() * sizeof(double));
  AllReduce(comm, Group({{comm.size(), 1}}, comm.rank()), Reduction::kMax, seconds.view(),
            seconds.view(), scratch);
  return seconds.elements<double>()[0];
}

double Median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// `length` operators in a row. With a `weight` shape, each has an input besides, which is its own
// unless they `share` one.
Graph Chain(const char* op, int length, const Shape& shape, const Shape& weight = {},
            bool share = false) {
  Graph graph;
  ValueId value = graph.AddInput("x", {DType::kFloat32, shape});
  for (int i = 0; i < length; ++i) {
    const std::string name = std::to_string(i);
    std::vector<ValueId> inputs = {value};
    if (!weight.empty() && (i == 0 || !share))
      graph.AddInput("w" + name, {DType::kFloat32, weight});
    if (!weight.empty()) inputs.push_back(graph.inputs.back().value);
    value = graph.Apply(op, name, inputs);
  }
  graph.AddOutput("y", value);
  return graph;
}

struct Probe {
  double Machine::* number;
  Graph graph;
  std::vector<double> times;      // Of the slowest rank.
  std::vector<double> own_times;  // Of this one.
};

// The memory's rate comes from 128 MiB of weights, which is more than a core's share of any cache.
// Packing is measured on a weight that stays cached, or the time to fetch it would hide that.
std::vector<Probe> Probes() {
  const Shape cached = {256, 512};
  const Shape weight = {1024, 1024};
  return {{&Machine::kernel_seconds, Chain("Relu", 256, {8})},
          {&Machine::cache_bytes_per_second, Chain("Relu", 128, cached)},
          {&Machine::vector_ops_per_second, Chain("Erf", 64, cached)},
          {&Machine::memory_bytes_per_second, Chain("MatMul", 32, {1, 1024}, weight)},
          {&Machine::packing_bytes_per_second, Chain("MatMul", 128, {16, 256}, {256, 256}, true)},
          {&Machine::matrix_flops_per_second, Chain("MatMul", 4, {512, 1024}, weight)}};
}

pb::Plan PlanWhole(const Probe& probe, int ranks, const Machine& machine) {
  return MakePlan(
      probe.graph,
      {.ranks = ranks, .mode = Mode::kStandAlone, .machine = machine, .fusion = {.level = 0}},
      EvaluateNode);
}

// The probes take turns, so that a slow moment of the machine falls on all of them alike.
void Measure(const Runtime& runtime, std::vector<Probe>& probes) {
  Communicator& comm = runtime.comm();
  std::map<std::string, ShardedTensor> loaded;
  std::vector<std::unique_ptr<Runner>> executors;
  std::vector<std::vector<ShardedTensor>> inputs;
  for (const Probe& probe : probes) {
    executors.push_back(
        runtime.Load(std::make_shared<pb::Plan>(PlanWhole(probe, comm.size(), {}))));
    const pb::Plan& plan = executors.back()->plan();
    inputs.emplace_back();
    for (const pb::Port& port : plan.inputs()) {
      const pb::Tensor& tensor = plan.tensors(port.tensor());
      const TensorType type = TypeOf(tensor);
      ShardedTensor& input = loaded[port.name() + ToString(type)];
      if (!input.buffer)
        input = LoadShard(type, LayoutOf(tensor), 0, RandomFeed(type, port.name()));
      inputs.back().push_back(input);
    }
  }
  for (int round = 0; round < kRounds; ++round) {
    for (size_t p = 0; p < probes.size(); ++p) {
      if (round == 0) executors[p]->Run(inputs[p]);
      probes[p].times.push_back(
          TimeTogether(comm, [&] { executors[p]->Run(inputs[p]); }, &probes[p].own_times));
    }
  }
}

// Solves for the one number that this probe measures. A prediction is linear in each time and in
// the inverse of each rate, so two predictions determine it. The number always accounts for at
// least a small part of the probe's time, since noise in the other numbers could make its part
// negative.
void Fit(const Probe& probe, Machine& machine) {
  constexpr double kLeastShare = 0.02;
  const bool rate = probe.number != &Machine::kernel_seconds;
  double& number = machine.*probe.number;
  const auto predict = [&] { return PlanWhole(probe, 1, machine).predicted_seconds(); };
  const double before = predict();
  number *= rate ? 0.5 : 2;
  const double own = 2 * (predict() - before);
  const double others = before - (own / 2);
  const double measured = Median(probe.times);
  const double scale = std::max(measured - others, kLeastShare * measured) / own;
  number *= rate ? 1 / scale : scale;
}

// Every rank sends to the one `distance` ahead within its block of `span` ranks.
Link MeasureLink(Communicator& comm, int distance, int span) {
  constexpr int kMessages = 9;
  constexpr int64_t kLargeBytes = 1 << 20;
  const int first = comm.rank() / span * span;
  const int size = std::min(span, comm.size() - first);
  const int ahead = first + ((comm.rank() - first + distance) % size);
  const int behind = first + ((comm.rank() - first - distance + (distance * size)) % size);
  const Tensor out({DType::kUInt8, {kLargeBytes}});
  const Tensor in({DType::kUInt8, {kLargeBytes}});
  const auto time = [&](int messages, int64_t bytes, int exchanges) {
    std::vector<Message> sends;
    std::vector<Message> receives;
    for (int m = 0; m < messages && ahead != comm.rank(); ++m) {
      sends.push_back({ahead, Crop(out.view(), {{m * bytes}, {bytes}})});
      receives.push_back({behind, Crop(in.view(), {{m * bytes}, {bytes}})});
    }
    std::vector<double> times;
    for (int round = 0; round < kRounds; ++round) {
      std::ranges::fill(out.elements<uint8_t>(), round);
      times.push_back(TimeTogether(comm, [&] {
        for (int i = 0; i < exchanges; ++i) comm.Exchange(sends, receives);
      }));
    }
    return Median(times) / exchanges;
  };
  const double one = time(1, 1024, 16);
  const double message = std::clamp((time(kMessages, 1024, 16) - one) / (kMessages - 1), 0.0, one);
  return {one - message, message, kLargeBytes / std::max(time(1, kLargeBytes, 1) - one, 1e-6)};
}

// On rank 0. The machine's rates are those of the slowest host, and become those of the fastest.
// The hosts are listed only if they differ by more than measurements do.
void NoteUnequalHosts(std::vector<HostShare> hosts, const std::vector<std::string>& seconds,
                      Machine& machine) {
  constexpr double kAlike = 0.8;
  auto own = seconds.begin();
  for (HostShare& host : hosts) {
    double sum = 0;
    for (int rank = 0; rank < host.ranks; ++rank) sum += std::stod(*own++);
    host.speed = host.ranks / sum;
  }
  const auto differ = [&](auto HostShare::* field, double ratio) {
    const auto [least, most] = std::ranges::minmax(hosts, {}, field);
    return static_cast<double>(least.*field) < ratio * static_cast<double>(most.*field);
  };
  const bool speeds_differ = differ(&HostShare::speed, kAlike);
  if (!speeds_differ && !differ(&HostShare::memory_bytes, kAlike) && !differ(&HostShare::ranks, 1))
    return;
  const auto [slowest, fastest] = std::ranges::minmax(hosts, {}, &HostShare::speed);
  for (HostShare& host : hosts) host.speed = speeds_differ ? host.speed / fastest.speed : 1;
  if (speeds_differ) machine = Faster(machine, fastest.speed / slowest.speed);
  machine.hosts = std::move(hosts);
}

}  // namespace

Machine Calibrate(const Runtime& runtime) {
  constexpr int kPasses = 6;
  Communicator& comm = runtime.comm();
  const int per_host = runtime.cluster().ranks_per_host;
  Machine machine = {.ranks_per_host = per_host < comm.size() ? per_host : 0,
                     .memory_bytes = runtime.cluster().memory_bytes};
  std::vector<Probe> probes = Probes();
  Measure(runtime, probes);
  if (per_host > 1) machine.within_host = MeasureLink(comm, 1, per_host);
  if (per_host < comm.size()) machine.between_hosts = MeasureLink(comm, per_host, comm.size());
  for (int pass = 0; pass < kPasses && comm.rank() == 0; ++pass) {
    for (const Probe& probe : probes) Fit(probe, machine);
  }
  const std::vector<std::string> seconds =
      GatherToRoot(comm, fmt::format("{}", Median(probes.back().own_times)));
  if (comm.rank() == 0) NoteUnequalHosts(runtime.cluster().hosts, seconds, machine);
  return machine;
}

}  // namespace partita
