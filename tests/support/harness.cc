#include "tests/support/harness.h"

#include <malloc.h>
#include <unistd.h>

#include <cstring>
#include <numeric>

#include "collectives/threads.h"
#include "engine/evaluate.h"
#include "engine/executor.h"
#include "engine/random.h"
#include "formats/onnx/import.h"
#include "formats/output_file.h"
#include "launch/command/check.h"
#include "planner/strategy/resolve.h"
#include "proto/codec.h"
#include "proto/pipeline.h"
#include "tensor/error.h"

namespace partita {
namespace {

// All memory starts out as bytes of 0x7B, which make a huge number in every dtype.
[[maybe_unused]] const int kPoisoned = mallopt(M_PERTURB, 0x84);  // NOLINT(concurrency-mt-unsafe)

void ExpectPartOf(const Tensor& whole, const ShardedTensor& shard) {
  const Tensor part = DenseCopy(Crop(whole.view(), shard.box));
  EXPECT_EQ(std::memcmp(part.buffer().get(), shard.buffer.get(), part.type().bytes()), 0);
}

}  // namespace

Graph Parse(const std::string& text) { return ImportOnnxText("graph " + text, {}, EvaluateNode); }

Tensor GatherWhole(Communicator& comm, const ShardedTensor& tensor) {
  Tensor whole({tensor.type.dtype, comm.rank() == 0 ? tensor.type.shape : Shape{0}});
  GatherSlabs(comm, tensor, [&](const Box& slab, const Tensor& values) {
    Copy(values.view(), Crop(whole.view(), slab));
  });
  return whole;
}

StrategyEntry Pinned(const std::string& match, const std::vector<Shape>& in,
                     const std::vector<Shape>& out) {
  return {match, {InPieces(in), InPieces(out)}};
}

StrategyEntry CutFactor(const Node& node, size_t factor, int64_t pieces) {
  std::vector<DimStrategy> factors(node.rule.factors.size());
  factors[factor].pieces = pieces;
  StrategyEntry entry = {node.name, {StrategiesOf(node.rule.inputs, factors)}};
  if (!node.rule.InInputs(factor))
    entry.strategy.outputs = StrategiesOf(node.rule.outputs, factors);
  return entry;
}

pb::Plan PlanOf(const Graph& graph, const PlanOptions& options) {
  return MakePlan(graph, options, EvaluateNode);
}

pb::Plan PlanOf(const Graph& graph, int ranks, const std::vector<StrategyEntry>& pins) {
  return PlanOf(graph, {.ranks = ranks, .mode = Mode::kSemiAutoParallel, .strategies = pins});
}

Outcome Execute(const pb::Plan& plan, const Inputs& inputs, int threads) {
  std::map<std::string, Feed> feeds;
  for (const auto& [name, tensor] : inputs) feeds[name] = FeedFrom(InMemory(tensor));
  for (const pb::Port& port : plan.inputs()) {
    feeds.emplace(port.name(),
                  RandomFeed(TypeOf(plan.tensors(port.tensor())), port.name(), port.index_limit()));
  }
  Outcome outcome = {{}, std::vector<int64_t>(plan.ranks()), std::vector<int64_t>(plan.ranks())};
  std::vector<std::vector<ShardedTensor>> shards(plan.ranks());
  RunOnThreads(plan.ranks(), [&](Communicator& comm) {
    comm.set_timeout(std::chrono::seconds(60));
    const std::unique_ptr<Runner> runner =
        MakeRunner(std::make_shared<pb::Plan>(plan), comm, {.threads = threads});
    shards[comm.rank()] = runner->Run(runner->LoadInputs(feeds));
    outcome.received[comm.rank()] = comm.bytes_received();
    outcome.memory[comm.rank()] = runner->memory_bytes();
    for (const ShardedTensor& output : shards[comm.rank()]) {
      const Tensor whole = GatherWhole(comm, output);
      if (comm.rank() == 0) outcome.outputs.push_back(whole);
    }
  });
  // In loops and before they overwrite an input, the ranks also tell each other that nothing has
  // failed. What a kernel exchanges depends on its indices.
  const pb::Plan flat = Flattened(plan);
  if (std::ranges::count(flat.tensors(), pb::Tensor::overwrite, &pb::Tensor::storage) == 0 &&
      std::ranges::none_of(flat.steps(), IsMarker) &&
      std::ranges::none_of(flat.ops(), &pb::Op::has_exchange)) {
    EXPECT_EQ(std::reduce(outcome.received.begin(), outcome.received.end()),
              BytesTransferred(plan));
  }
  // Where shards have halos, no one rank need have the largest of each.
  const bool halos =
      std::ranges::any_of(flat.tensors(), [](const pb::Tensor& t) { return HasHalo(LayoutOf(t)); });
  EXPECT_THAT(std::ranges::max(outcome.memory),
              testing::AllOf(testing::Le(plan.peak_memory_bytes()),
                             testing::Ge(halos ? 0 : plan.peak_memory_bytes())));
  for (const std::vector<ShardedTensor>& of_rank : shards) {
    for (size_t i = 0; i < of_rank.size(); ++i) ExpectPartOf(outcome.outputs[i], of_rank[i]);
  }
  return outcome;
}

Outcome ExpectAsUnsharded(const Graph& graph, const pb::Plan& plan, const Inputs& inputs) {
  Outcome outcome = Execute(plan, inputs);
  const Outcome expected =
      Execute(PlanOf(graph, {.mode = Mode::kSemiAutoParallel, .fusion = {.level = 0}}), inputs);
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    EXPECT_EQ(outcome.outputs[i].type(), graph.type(graph.outputs[i].value));
    Difference difference;
    difference.Add(outcome.outputs[i], expected.outputs[i], {.rtol = 1e-5, .atol = 1e-5});
    EXPECT_EQ(difference.beyond, 0) << graph.outputs[i].name << " is off by " << difference.largest;
  }
  return outcome;
}

Tensor FloatTensor(const Shape& shape, const Floats& values) {
  return Tensor::Of({DType::kFloat32, shape}, values);
}

Tensor Arange(const Shape& shape, float first) {
  Floats values(NumElements(shape));
  std::iota(values.begin(), values.end(), first);
  return FloatTensor(shape, values);
}

Tensor Ones(const Shape& shape, DType dtype) {
  return Tensor::Of({dtype, shape}, Floats(NumElements(shape), 1));
}

std::vector<std::string> TransferKinds(const pb::Plan& plan) {
  std::vector<std::string> kinds;
  for (const pb::Transfer& transfer : plan.transfers()) {
    kinds.push_back(pb::Transfer::Kind_Name(transfer.kind()));
  }
  return kinds;
}

std::string ErrorOf(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

Scratch::Scratch() {
  std::string pattern = std::filesystem::temp_directory_path() / "partita-XXXXXX";
  path_ = mkdtemp(pattern.data());
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Scratch::Write(const std::string& name, std::string_view contents) const {
  WriteFile(path_ / name, contents);
  return path_ / name;
}

}  // namespace partita
