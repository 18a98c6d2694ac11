#include "engine/evaluate.h"
#include "formats/onnx/import.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<std::string> OpNames(const pb::Plan& plan) {
  std::vector<std::string> names;
  for (const pb::Op& op : plan.ops()) names.push_back(op.name());
  return names;
}

TEST(Import, FoldsShapeArithmeticAway) {
  const Graph graph = ImportOnnxText(R"(g (float[B,S,6] x) => (y)
      <int64 zero = {0}, int64 one = {1}, int64[1] front = {0}, int64[1] rest = {-1}> {
        shape = Shape(x)  b = Gather(shape, zero)  s = Gather(shape, one)  rows = Mul(b, s)
        list = Unsqueeze(rows, front)  target = Concat <axis = 0> (list, rest)
        y = Reshape(x, target) })",
                                     {.dims = {{"B", 2}, {"S", 5}}}, EvaluateNode);
  EXPECT_THAT(graph.type(graph.outputs[0].value).shape, ElementsAre(10, 6));
  EXPECT_THAT(OpNames(PlanOf(graph, 2)), ElementsAre("y"));
}

TEST(Import, SaysWhatIsWrongWithAModel) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"(float[2] x) => (y) { a = Foo(x) b = my.Bar(a) y = Foo(b) }", "have: Foo, my.Bar;"},
      {"(int8[2] x) => (y) { y = PopulationCount(x) }", "in the domain \"partita\""},
      {"(float[N] x) => (y) { y = Relu(x) }", "--input x=FILE.npy, or --dim N=N"},
      {"(string[2] x) => (y) { y = Relu(x) }", "input \"x\": its type is STRING"},
      {"(float[2] x) => (y) { y = Relu(z) }", "nothing before it defines \"z\""},
      {"(float[2] x) => (y) { y = Relu(x) y = Relu(x) }", "\"y\" is defined twice"},
      {"(float[2] x) => (y) { y = Add(x) }", "1 inputs but takes at least 2"},
      {"(float[2] x) => (y) { y = Add <broadcast = 1> (x, x) }", "attribute \"broadcast\""},
      {"(float[2] x, float[3] z) => (y) { y = Add(x, z) }", "Add \"y\": shapes [2] and [3] do not"},
      {"(float[2] x, int32[2] z) => (y) { y = Mul(x, z) }", "float32 and int32"},
      {"(float[2,2] x) => (y) { y = Gemm(x, , x) }", "its input 1 is left out"},
      {"(float[2] x) => (y) <int8 c = {300}> { y = Relu(x) }", "a value that int8 cannot hold"},
      {"(float[2] x) => (y) { y = BitwiseNot(x) }", "does not take float32"},
      {"(float[2,3] x) => (y) { y = Gemm(x, x) }", "shapes [2,3] and [2,3] do not multiply"},
      {"(float[2] x) => (y) { y = Softmax <axis = 1> (x) }", "axis 1 is out of range"},
      {"(float[6] x) => (y) <int64[2] s = {4, -1}> { y = Reshape(x, s) }", "reshaped to [4,-1]"},
      {"(float[6] x, int64[1] s) => (y) { y = Reshape(x, s) }", "\"s\" decides its shape"},
      {"(float[6] x) => (y) <float[2] w = {1}> { y = Relu(x) }", "it has 1 values, but f32[2]"},
      {R"((float[1] x) => (y) <float[1] w = ["location": "../w"]> { y = Relu(x) })", "not inside"},
      {"(float[2] x) => (y) {\n  y = Relu(x", "model:2:13: expected ',' or ')' but the file ends"},
  };
  for (const auto& test : cases) {
    EXPECT_THAT(ErrorOf([&] { Parse(test.first); }), HasSubstr(test.second)) << test.first;
  }
}

TEST(Import, HoldsInputsToTheirSymbolicDimensions) {
  const auto import = [](const InputShapes& shapes) {
    return ErrorOf([&] {
      ImportOnnxText("g (float[N,2] a, float[N,2] b) => (y) { y = Add(a, b) }", shapes,
                     EvaluateNode);
    });
  };
  const TensorType three = {DType::kFloat32, {3, 2}};
  EXPECT_EQ(import({{{"a", three}}}), "no error");
  EXPECT_THAT(import({{{"a", three}}, {{"N", 4}}}), HasSubstr("makes N 3, but --dim makes it 4"));
  EXPECT_THAT(import({{{"a", {DType::kFloat32, {3, 5}}}}}), HasSubstr("[N,2] but was given [3,5]"));
  EXPECT_THAT(import({{{"c", three}}}), HasSubstr("no input \"c\"; it has a, b"));
  EXPECT_THAT(import({{}, {{"M", 1}}}), HasSubstr("no symbolic dimension \"M\"; it has N"));
}

TEST(Simplify, TransposesAWeightWithoutReadingIt) {
  Graph graph;
  const ValueId x = graph.AddInput("x", {DType::kFloat32, {2, 300}});
  const ValueId w =
      graph.AddConstant("w", InFile({DType::kFloat32, {400, 300}}, "no such file", 0));
  graph.AddOutput("y", graph.Apply("Gemm", "y", {x, w}, {{"transB", 1}}));
  const pb::Plan plan = PlanOf(graph, 2);
  EXPECT_THAT(OpNames(plan), ElementsAre("y/matmul"));
  EXPECT_THAT(plan.tensors(1).source().strides(), ElementsAre(1, 300));
}

TEST(Simplify, DropsWhatIsNotNeededUnlessItIsPinned) {
  const Graph graph = Parse(R"((float[4] x) => (y) <float[4] c = {1, 2, 3, 4}> {
    same = Identity(x)  unused = Relu(x)  twice = Add(c, c)  y = Mul(same, twice) })");
  EXPECT_THAT(OpNames(PlanOf(graph, 2)), ElementsAre("y"));
  const pb::Plan pinned = PlanOf(graph, 2, {Pinned("same", {{1}}), Pinned("twice", {{2}, {2}})});
  EXPECT_THAT(OpNames(pinned), ElementsAre("same", "twice", "y"));
  EXPECT_THAT(Execute(pinned, {{"x", Ones({4})}}).outputs[0].ToVector<float>(),
              ElementsAre(2, 4, 6, 8));
}

}  // namespace
}  // namespace partita
