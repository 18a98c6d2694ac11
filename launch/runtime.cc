#include "launch/runtime.h"

#include <spdlog/logger.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <utility>

#include "collectives/control.h"
#include "engine/random.h"
#include "graph/error.h"
#include "graph/tensor/file.h"
#include "launch/host.h"
#include "launch/logs.h"

namespace partita {
namespace {

constexpr size_t kFingerprintLength = 16;

std::string Fingerprint(const std::string& path) {
  constexpr int64_t kSamples = 64;
  constexpr int64_t kSampleBytes = 1024;
  const InputFile file(path);
  const int64_t length = std::min(kSampleBytes, file.size());
  uint64_t hash = file.size();
  for (int64_t i = 0; i < kSamples; ++i) {
    hash = Hash(file.Read((file.size() - length) * i / (kSamples - 1), length), hash);
  }
  return fmt::format("{:0{}x}", hash, kFingerprintLength);
}

Cluster Survey(Communicator& comm) {
  const std::vector<std::string> hosts = GatherToRoot(comm, HostName());
  std::vector<int64_t> memory;
  for (const std::string& bytes : GatherToRoot(comm, std::to_string(MemoryOfHost().capacity))) {
    memory.push_back(std::stoll(bytes));
  }
  Cluster cluster = comm.rank() == 0 ? ClusterOf(hosts, memory) : Cluster();
  std::istringstream(
      Broadcast(comm, fmt::format("{} {}", cluster.ranks_per_host, cluster.memory_bytes))) >>
      cluster.ranks_per_host >> cluster.memory_bytes;
  return cluster;
}

}  // namespace

Runtime::Runtime(Communicator& comm, const RuntimeSettings& settings)
    : comm_(comm), options_{.threads = settings.threads} {
  comm.set_timeout(Communicator::Seconds(settings.timeout_seconds));
  cluster_ = Survey(comm);
  Together(comm, [&] {
    if (settings.log_dir.empty()) return;
    options_.logger = OpenRankLog(settings.log_dir, settings.log_level, comm.rank(), comm.size());
  });
  Log(fmt::format("rank {} of {} on host {}, pid {}, {} kernels, threads {}", comm.rank(),
                  comm.size(), HostName(), getpid(), InstructionSet(), settings.threads));
}

pb::Plan Runtime::SharePlan(const std::function<pb::Plan()>& make_plan) const {
  std::string bytes;
  OnRoot(comm_, [&] {
    if (!make_plan().SerializeToString(&bytes)) {
      throw InputError("the plan is past Protobuf's limit of 2 GiB; save weights as raw data");
    }
  });
  bytes = Broadcast(comm_, std::move(bytes));
  pb::Plan plan;
  if (!plan.ParseFromString(bytes)) throw InputError("a name in the model is not UTF-8 text");
  return plan;
}

void Runtime::CheckSameFiles(const std::vector<std::string>& paths) const {
  std::string own;
  Together(comm_, [&] {
    for (const std::string& path : paths) own += Fingerprint(path);
  });
  const std::string expected = Broadcast(comm_, own);
  Together(comm_, [&] {
    const size_t same = std::ranges::mismatch(own, expected).in1 - own.begin();
    if (same == own.size()) return;
    throw InputError("{} differs from rank 0's copy; every host needs the same file",
                     paths[same / kFingerprintLength]);
  });
}

std::unique_ptr<Executor> Runtime::Load(pb::Plan plan) const {
  std::set<std::string> paths;
  for (const pb::Tensor& tensor : plan.tensors()) {
    if (!tensor.source().path().empty()) paths.insert(tensor.source().path());
  }
  CheckSameFiles({paths.begin(), paths.end()});
  std::unique_ptr<Executor> executor;
  Together(comm_, [&] { executor = std::make_unique<Executor>(std::move(plan), comm_, options_); });
  return executor;
}

void Runtime::Log(const std::string& message) const {
  if (options_.logger) options_.logger->info("{}", message);
}

void Runtime::LogError(const std::string& message) const {
  if (options_.logger) options_.logger->error("{}", message);
}

}  // namespace partita
