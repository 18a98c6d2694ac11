// Damages valid inputs of every reader that the project wrote. Each must be read, or be refused
// with an InputError. Under scripts/sanitize, these also find what does not crash by itself.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cctype>
#include <filesystem>

#include "engine/evaluate.h"
#include "formats/gguf.h"
#include "formats/npy.h"
#include "formats/onnx/import.h"
#include "formats/onnx/model_file.h"
#include "formats/safetensors.h"
#include "formats/tensor_file.h"
#include "graph/ops/custom_rule.h"
#include "launch/checkpoint/format.h"
#include "launch/checkpoint/load.h"
#include "launch/checkpoint/save.h"
#include "launch/host/host.h"
#include "launch/host/hostfile.h"
#include "planner/strategy/strategy_file.h"
#include "proto/codec.h"
#include "tensor/error.h"
#include "tensor/file.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

int64_t Extreme(Dice& dice) {
  return dice.Pick<int64_t>({0, 1, -1, 2, 3, -7, 17, 1 << 20, INT32_MAX, int64_t{1} << 32,
                             int64_t{1} << 42, int64_t{1} << 62, INT64_MAX, INT64_MIN});
}

std::string Damaged(std::string text, Dice& dice) {
  for (int64_t edits = dice.Roll(1, 3); edits > 0 && !text.empty(); --edits) {
    const auto place = [&] { return static_cast<size_t>(dice.Roll(0, std::ssize(text) - 1)); };
    const size_t at = place();
    const size_t digits = std::min(text.find_first_of("0123456789", at), text.size());
    switch (dice.Roll(0, 6)) {  // clang-format off
      case 0: text[at] = static_cast<char>(dice.Roll(0, 255)); break;
      case 1: text[at] = static_cast<char>(text[at] + dice.Roll(-2, 2)); break;
      case 2: text.erase(at, dice.OneIn(8) ? text.size() : dice.Roll(1, 8)); break;
      case 3: text.insert(at, text.substr(place(), dice.Roll(1, 20))); break;
      default: text.replace(digits, 1, std::to_string(Extreme(dice)));
    }  // clang-format on
  }
  return text;
}

// `attempt` makes one case. Unless some are accepted and some refused, the cases test little.
void Try(int usual_count, const std::function<void(Dice&)>& attempt) {
  const int count = std::max(SeedCount(usual_count), 400);
  int refused = 0;
  for (int seed = 0; seed < count; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    EXPECT_NO_THROW(refused += ErrorOf([&] { attempt(dice); }) == "no error" ? 0 : 1);
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, count);
}

void Fuzz(const std::string& name, const std::string& valid,
          const std::function<void(const std::string&)>& read) {
  const Scratch scratch;
  read(scratch.Write(name, valid));
  Try(400, [&](Dice& dice) { read(scratch.Write(name, Damaged(valid, dice))); });
}

void PlanAndRun(const Graph& graph, const std::vector<StrategyEntry>& pins = {}) {
  const pb::Plan plan = PlanOf(graph, {.ranks = 2, .strategies = pins});
  const auto small = [](const pb::Tensor& t) {
    const Shape shape = TypeOf(t).shape;
    return NumElements(shape) < 10'000 &&
           std::ranges::all_of(shape, [](int64_t n) { return n < 10'000; });
  };
  if (std::ranges::all_of(plan.tensors(), small)) Execute(plan);
}

constexpr const char* kFuzzedModel = R"(<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
  graph (float[2,3,4] x, int64[2] i) => (float[] y)
  <float[3,3,1] w = {1, 2, 3, 4, 5, 6, 7, 8, 9.5}, int64[2] to = {6, -1}, bool c = {1}> {
    a = Conv <pads = [1, 1], strides = [1], auto_pad = "NOTSET"> (x, w)
    r = Reshape(a, to)  k = Constant <value = float[1] {2e-1}> ()
    b = If (c) <then_branch = g1 () => (t) { t = local.Twice(r) }, else_branch = g2 () => (e) { e = Mul(r, k) }>
    y = Gather <axis = 1> (b, i) }
  <domain: "local", opset_import: ["" : 18]> Twice (v) => (u) { u = Add(v, v) })";

TEST(Fuzz, Models) {
  const auto read = [](const std::string& path) { PlanAndRun(ImportOnnx(path, {}, EvaluateNode)); };
  Fuzz("model.onnxtxt", kFuzzedModel, read);
  onnx::ModelProto model = ParseTextModel(kFuzzedModel, "model");
  onnx::TensorProto& weights = *model.mutable_graph()->mutable_initializer(0);
  weights.clear_float_data();
  weights.set_raw_data(std::string(BytesOf(Arange({9}).view())));
  Fuzz("model.onnx", model.SerializeAsString(), read);
  Fuzz("tensor.pb", weights.SerializeAsString(),
       [](const std::string& path) { ReadWhole(ImportTensorFile(path).second); });
}

TEST(Fuzz, OperatorsWithExtremeShapesAndAttributes) {
  Try(3000, [](Dice& dice) {
    const OpDef& op = AllOps()[dice.Roll(0, std::ssize(AllOps()) - 1)];
    SCOPED_TRACE(op.name);
    Example call = op.example;
    std::vector<std::string_view> names = op.attributes;
    names.insert(names.end(), op.settings.begin(), op.settings.end());
    if (!names.empty() && !dice.OneIn(3)) {
      Attribute& value = call.attributes[std::string(dice.Pick(names))];
      Shape* list = std::get_if<Shape>(&value);
      if (list != nullptr && !list->empty()) {
        (*list)[dice.Roll(0, std::ssize(*list) - 1)] = Extreme(dice);
      } else {
        value = dice.Pick<Attribute>({Extreme(dice), Shape{Extreme(dice), Extreme(dice)}, 1e300});
      }
    } else if (!call.inputs.empty()) {
      Shape& shape = call.inputs[dice.Roll(0, std::ssize(call.inputs) - 1)].shape;
      shape.resize(std::max<int64_t>(std::ssize(shape) + dice.Roll(-2, 2) / 2, 0), 2);
      if (!shape.empty()) shape[dice.Roll(0, std::ssize(shape) - 1)] = Extreme(dice);
    }
    if (!op.foreign) PlanAndRun(SingleNodeGraph(op, call));
  });
}

TEST(Fuzz, TensorFiles) {
  const Tensor values = Arange({2, 3});
  const std::string bytes(BytesOf(values.view()));
  const auto read = [](const std::string& path) {
    const TensorFile file = OpenTensorFile(path, "a");
    file.feed(WholeBox(file.type.shape), Tensor(file.type).view());
  };
  Fuzz("a.npy", NpyHeader(values.type()) + bytes, read);
  Fuzz("a.safetensors",
       HeaderFor({{"a", values.type()}, {"b", values.type()}}).bytes + bytes + bytes, read);
}

template <typename... Numbers>
std::string BytesOfNumbers(Numbers... numbers) {
  return (std::string(reinterpret_cast<const char*>(&numbers), sizeof numbers) + ...);
}

// One part of a split model, with every kind of value, a matrix of floats and one of Q8_0.
std::string GgufPart(uint16_t part) {
  const auto text = [](const std::string& of) { return BytesOfNumbers(of.size()) + of; };
  std::string file = "GGUF" + BytesOfNumbers(3, 2L, 6L) + text("general.alignment") +
                     BytesOfNumbers(4, 8) + text("split.no") + BytesOfNumbers(2, part) +
                     text("split.count") + BytesOfNumbers(2, uint16_t{2}) + text("name") +
                     BytesOfNumbers(8) + text("fuzzed") + text("tokens") +
                     BytesOfNumbers(9, 8, 2L) + text("a") + text("bc") + text("scores") +
                     BytesOfNumbers(9, 6, 2L, 0.5F, -1.0F) + text(fmt::format("floats{}", part)) +
                     BytesOfNumbers(2, 3L, 2L, 0, 0L) + text(fmt::format("blocks{}", part)) +
                     BytesOfNumbers(2, 32L, 2L, 8, 24L);
  file.resize(RoundUp(std::ssize(file), 8) + 24 + 68, 'x');
  return file;
}

TEST(Fuzz, GgufFiles) {
  const Scratch scratch;
  const auto read = [&](const std::array<std::string, 2>& parts) {
    scratch.Write("m-00002-of-00002.gguf", parts[1]);
    const GgufModel model = ReadGguf(scratch.Write("m-00001-of-00002.gguf", parts[0]));
    for (const auto& [name, tensor] : model.tensors) EXPECT_NO_THROW(ReadWhole(tensor.source));
    return model.tensors.size();
  };
  EXPECT_EQ(read({GgufPart(0), GgufPart(1)}), 4);
  Try(20'000, [&](Dice& dice) {
    std::array parts = {GgufPart(0), GgufPart(1)};
    std::string& file = parts[dice.Roll(0, 1)];
    if (dice.OneIn(2)) {
      file = Damaged(file, dice);
    } else {
      const size_t bytes = dice.Pick<size_t>({4, 8});
      file.replace(dice.Roll(0, std::ssize(file) - 8), bytes, BytesOfNumbers(Extreme(dice)), 0,
                   bytes);
    }
    read(parts);
  });
}

TEST(Fuzz, CheckpointIndex) {
  const Scratch scratch;
  const auto ranks = std::make_shared<LocalRanks>(2, RuntimeSettings());
  SaveCheckpoint(scratch.path(), {{"a", GlobalTensor(Arange({128, 128}))}}, ranks);
  const std::string valid = ReadText(scratch.path() / kCheckpointIndex);
  Try(400, [&](Dice& dice) {
    scratch.Write(std::string(kCheckpointIndex), dice.OneIn(20) ? valid : Damaged(valid, dice));
    LoadCheckpoint(scratch.path(), [](const std::string& /*name*/) { return true; }, ranks);
  });
}

TEST(Fuzz, StrategiesHostfilesAndRules) {
  const Graph graph = Parse("(float[4,6] x, float[6,2] w) => (z) { y = MatMul(x, w) z = Relu(y) }");
  Fuzz("strategy.json", R"({"version": 1, "ops": [
    {"match": "y", "in_strategy": [[1, 2], [2, 1]], "out_strategy": [[2, 1]], "units": [[1, 3], [3, 1]]},
    {"match": "z*", "device_matrix": [2, 1], "alias_name": ["a", "b"], "in_strategy": [[null, ["a", "b"]]]}]})",
       [&](const std::string& path) { PlanAndRun(graph, ReadStrategyFile(path)); });
  Fuzz("hosts", "a slots=4 max_slots=8 # x\nb\nb\n",
       [](const std::string& path) { ReadHostfile(path); });
  Try(400, [&](Dice& dice) {
    const std::string rule = "m k, k n -> m n, m; whole n; max k";
    const std::string outputs = "float32[m,2], int64[4]";
    const bool first = dice.OneIn(2);
    CustomSignature(graph.types({0, 1}), first ? Damaged(rule, dice) : rule,
                    first ? outputs : Damaged(outputs, dice));
  });
}

}  // namespace
}  // namespace partita
