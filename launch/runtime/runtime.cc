#include "launch/runtime/runtime.h"

#include <fmt/format.h>
#include <spdlog/logger.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <set>
#include <sstream>
#include <utility>

#include "collectives/control.h"
#include "graph/ops/custom.h"
#include "launch/files/client.h"
#include "launch/files/server.h"
#include "launch/host/affinity.h"
#include "launch/host/host.h"
#include "launch/host/launcher.h"
#include "launch/logs/logs.h"
#include "proto/codec.h"
#include "proto/pipeline.h"
#include "tensor/error.h"
#include "tensor/hash.h"

namespace partita {
namespace {

constexpr size_t kFingerprintLength = 16;

Cluster Survey(Communicator& comm) {
  const std::vector<std::string> hosts = GatherToRoot(comm, HostName());
  std::vector<int64_t> memory;
  for (const std::string& bytes : GatherToRoot(comm, std::to_string(MemoryOfHost().capacity))) {
    memory.push_back(std::stoll(bytes));
  }
  Cluster cluster = comm.rank() == 0 ? ClusterOf(hosts, memory) : Cluster();
  std::string text =
      fmt::format("{} {} {:d}", cluster.ranks_per_host, cluster.memory_bytes, cluster.scattered);
  for (const HostShare& host : std::exchange(cluster.hosts, {}))
    text += fmt::format(" {} {}", host.ranks, host.memory_bytes);
  std::istringstream words(Broadcast(comm, text));
  words >> cluster.ranks_per_host >> cluster.memory_bytes >> cluster.scattered;
  for (HostShare host; words >> host.ranks >> host.memory_bytes;) cluster.hosts.push_back(host);
  return cluster;
}

}  // namespace

std::unique_ptr<Communicator> JoinRanks(const MpiWorld& world, const RuntimeSettings& settings,
                                        std::optional<int> parent) {
  MarkAsRank();
  BindToCores(settings.threads);
  return world.Connect(
      {.shared_memory = EnvironmentVariable("PARTITA_SHARED_MEMORY") != "0", .parent = parent});
}

Runtime::Runtime(Communicator& comm, const RuntimeSettings& settings)
    : comm_(comm), options_{.threads = settings.threads} {
  comm.set_timeout(Communicator::Seconds(settings.timeout_seconds));
  cluster_ = Survey(comm);
  Together(comm, [&] {
    if (!comm.hosts().empty() && comm.rank() == 0) server_ = std::make_unique<FileServer>(comm);
    if (!comm.hosts().empty() && comm.hosts()[comm.rank()] != comm.hosts()[0])
      client_ = std::make_unique<FileClient>(comm);
    if (settings.log_dir.empty()) return;
    log_ = OpenRankLog(settings.log_dir, settings.log_level, comm.rank(), comm.size());
    options_.logger = log_.logger;
    comm.set_wait_observer([logger = options_.logger](const std::vector<int>& ranks) {
      logger->info("{}", WaitRecord(ranks));
    });
  });
  Log(fmt::format("rank {} of {} on host {}, pid {}, {} kernels, threads {}, cpus {}{}",
                  comm.rank(), comm.size(), HostName(), getpid(), InstructionSet(),
                  settings.threads, fmt::join(AllowedCpus(), ","),
                  comm.has_rings() ? ", shared memory" : ""));
  WarnOfLostLogs();
}

Runtime::~Runtime() = default;

void Runtime::WhileServing(const std::function<void()>& action) const {
  const bool had_server = server_ != nullptr;
  if (!had_server && comm_.rank() == 0) server_ = std::make_unique<FileServer>(comm_);
  const std::shared_ptr<void> at_end(nullptr, [&](void* /*nothing*/) {
    if (client_) client_->set_progress(nullptr);
    if (!server_) return;
    server_->EndProgress();
    server_->DropUnfinished();
    if (!had_server) server_ = nullptr;
  });
  Together(comm_, action);
}

int64_t Runtime::bytes_fetched() const { return client_ ? client_->bytes_fetched() : 0; }

void Runtime::WarnOfLostLogs() const {
  for (const std::string& warning : GatherToRoot(comm_, log_.logger ? log_.take_warning() : "")) {
    if (!warning.empty() && !std::exchange(warned_of_logs_, true)) std::cerr << warning;
  }
}

std::string Runtime::SharePlan(const std::function<pb::Plan()>& make_plan) const {
  std::string bytes;
  OnRoot(comm_, [&] { bytes = Serialized(make_plan()); });
  return Broadcast(comm_, std::move(bytes));
}

void Runtime::CheckSameFiles(const std::vector<std::string>& paths) const {
  std::string own;
  Together(comm_, [&] {
    for (const std::string& path : paths)
      own += fmt::format("{:0{}x}", Fingerprint(path), kFingerprintLength);
  });
  const std::string expected = Broadcast(comm_, own);
  Together(comm_, [&] {
    const size_t same = std::ranges::mismatch(own, expected).in1 - own.begin();
    if (same == own.size()) return;
    throw InputError("{} differs from rank 0's copy; every host needs the same file",
                     paths[same / kFingerprintLength]);
  });
}

std::unique_ptr<Runner> Runtime::Load(const PlanPointer& plan,
                                      std::shared_ptr<const Callbacks> callbacks,
                                      std::shared_ptr<SharedArena> arena) const {
  std::set<std::string> paths;
  ForEachPlan(*plan, [&](const pb::Plan& own, const Team& /*team*/) {
    for (const pb::Tensor& tensor : own.tensors()) {
      if (!tensor.source().path().empty()) paths.insert(tensor.source().path());
    }
    for (const pb::Op& op : own.ops()) {
      if (!FindOp(op.type())->foreign) continue;
      const CustomCall call = CustomCallOf(AttributesOf(op));
      if (call.func_type != "pyfunc") paths.insert(AddressOf(call).file);
    }
  });
  CheckSameFiles({paths.begin(), paths.end()});
  ExecutorOptions options = options_;
  options.callbacks = std::move(callbacks);
  options.arena = std::move(arena);
  std::unique_ptr<Runner> executor;
  if (client_) client_->set_progress([this] { return load_progress(); });
  WhileServing([&] { executor = MakeRunner(plan, comm_, options); });
  return executor;
}

void Runtime::Log(const std::string& message) const {
  if (options_.logger) options_.logger->info("{}", message);
}

void Runtime::LogError(const std::string& message) const {
  if (options_.logger) options_.logger->error("{}", message);
}

}  // namespace partita
