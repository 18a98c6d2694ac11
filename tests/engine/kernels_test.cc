// The vector code of every instruction set that this CPU has, against the C++ library in float64.
#include <hwy/targets.h>

#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <tuple>

#include "engine/kernels/simd/panel_gemm.h"
#include "tests/support/harness.h"

namespace partita {
namespace {

using testing::ElementsAre;

constexpr float kInf = std::numeric_limits<float>::infinity();

class Kernels : public testing::TestWithParam<int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static Tensor Apply(const char* op, const std::vector<Tensor>& operands,
                      const Attributes& attributes = {}) {
    Example call = {{}, attributes};
    Inputs inputs;
    for (const Tensor& operand : operands) {
      inputs.emplace(fmt::format("x{}", inputs.size()), operand);
      call.inputs.push_back(operand.type());
    }
    return Execute(PlanOf(SingleNodeGraph(*FindOp(op), call), 1), inputs).outputs[0];
  }

  static void ExpectLike(const char* op, double (*reference)(double), double range, double rtol) {
    Floats x = {0, 1e-30F, -1e-6F, 200, -200, 3e38F, -3e38F, kInf, -kInf, NAN};
    for (int i = -20000; i <= 20000; ++i) x.push_back(static_cast<float>(range * i / 20000));
    const Floats y = Apply(op, {FloatTensor({std::ssize(x)}, x)}).ToVector<float>();
    for (size_t i = 0; i < x.size(); ++i) {
      const auto expected = static_cast<float>(reference(x[i]));
      const float slack =
          std::isfinite(expected) ? static_cast<float>(rtol) * std::abs(expected) : 0;
      ASSERT_THAT(y[i], testing::NanSensitiveFloatNear(expected, slack)) << op << " of " << x[i];
    }
  }
};

TEST_P(Kernels, Exp) {
  ExpectLike("Exp", [](double x) { return std::exp(x); }, 87, 3e-7);
}

TEST_P(Kernels, Erf) {
  ExpectLike("Erf", [](double x) { return std::erf(x); }, 5, 5e-7);
}

TEST_P(Kernels, TanhSigmoidAndErfc) {
  ExpectLike("Tanh", [](double x) { return std::tanh(x); }, 10, 1e-6);
  ExpectLike("Sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }, 80, 1e-6);
  ExpectLike("Erfc", [](double x) { return std::erfc(x); }, 4, 3e-6);
}

// long double has 11 more bits than float64 on x86, and 60 on Arm.
TEST_P(Kernels, FunctionsOfTheLibraryAreWithinFourUnitsInTheLastPlace) {
  using Exact = long double (*)(long double);
  const std::map<const char*, Exact> references = {
      {"Log", std::log},     {"Log1p", std::log1p}, {"Expm1", std::expm1}, {"Sin", std::sin},
      {"Cos", std::cos},     {"Tan", std::tan},     {"Asin", std::asin},   {"Acos", std::acos},
      {"Atan", std::atan},   {"Sinh", std::sinh},   {"Cosh", std::cosh},   {"Asinh", std::asinh},
      {"Acosh", std::acosh}, {"Atanh", std::atanh}, {"Tanh", std::tanh},   {"Exp", std::exp},
      {"Erf", std::erf}};
  std::vector<double> x = {0, -0.0, 1, -1, 1e-42, -1e-310, 1e300, -3e38, kInf, -kInf, NAN};
  for (int i = 0; i < 1500; ++i) x.push_back(std::exp((i - 750) / 70.0) * (i % 2 == 0 ? 1 : -1));
  const auto check = [&]<typename T>(const char* op, Exact exact, DType dtype, T /*type*/) {
    const std::vector<T> given(x.begin(), x.end());
    const auto y = Apply(op, {Tensor::Of({dtype, {std::ssize(x)}}, given)}).template ToVector<T>();
    for (size_t i = 0; i < x.size(); ++i) {
      const auto expected = static_cast<T>(exact(given[i]));
      const T unit = std::abs(expected - std::nextafter(expected, T{0}));
      const bool near =
          y[i] == expected || (std::isfinite(expected) && std::abs(y[i] - expected) <= 4 * unit);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(y[i])
                                       : near && std::signbit(y[i]) == std::signbit(expected))
          << op << " of " << given[i] << " is " << y[i];
    }
  };
  for (const auto& [op, exact] : references) {
    check(op, exact, DType::kFloat64, 0.0);
    const std::string_view name = op;
    if (name != "Exp" && name != "Erf" && name != "Tanh") check(op, exact, DType::kFloat32, 0.0F);
  }
}

TEST_P(Kernels, Atan2InEveryOctantAndAtZerosAndInfinities) {
  Floats sizes = {0, 1e-42F, 1e-30F, 3e38F, kInf, NAN};
  for (int i = 1; i < 150; ++i) sizes.push_back(std::exp(static_cast<float>(i - 75) / 19));
  Floats values = sizes;
  for (const float size : sizes) values.push_back(-size);
  const int64_t count = std::ssize(values);
  const Floats angles =
      Apply("Atan2", {FloatTensor({count, 1}, values), FloatTensor({count}, values)})
          .ToVector<float>();
  for (int64_t i = 0; i < count * count; ++i) {
    const double y = values[i / count];
    const double x = values[i % count];
    const auto expected = static_cast<float>(std::atan2(y, x));
    const float slack = std::isnan(expected) ? 0 : (4e-7F * std::abs(expected)) + 2e-45F;
    ASSERT_THAT(angles[i], testing::NanSensitiveFloatNear(expected, slack)) << y << ", " << x;
    ASSERT_TRUE(std::isnan(expected) || std::signbit(angles[i]) == std::signbit(expected));
  }
}

TEST_P(Kernels, SqrtAndRelu) {
  ExpectLike("Sqrt", [](double x) { return std::sqrt(x); }, 100, 0);
  ExpectLike("Relu", [](double x) { return x < 0 ? 0 : x; }, 100, 0);
}

TEST_P(Kernels, SoftmaxAndReductionsOfEveryRowLength) {
  for (int64_t n = 1; n < 70; ++n) {
    Floats x;
    double sum = 0;
    double exps = 0;
    for (int64_t i = 0; i < n; ++i) {
      x.push_back(static_cast<float>(5 * std::sin(i * n)));
      sum += x.back();
      exps += std::exp(double{x.back()});
    }
    const Tensor row = FloatTensor({n}, x);
    const Floats y = Apply("Softmax", {row}).ToVector<float>();
    for (int64_t i = 0; i < n; ++i) ASSERT_NEAR(y[i], std::exp(double{x[i]}) / exps, 1e-6);
    EXPECT_NEAR(Apply("ReduceSum", {row}).elements<float>()[0], sum, 1e-5);
    EXPECT_EQ(Apply("ReduceMax", {row}).elements<float>()[0], std::ranges::max(x));
  }
}

// Small whole numbers make every sum exact, in float32 as in float64.
Tensor WholeNumbers(const Shape& shape, DType dtype = DType::kFloat32) {
  Shape values(NumElements(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = (i * (7 + shape.back()) % 23) - 11;
  return Tensor::Of({dtype, shape}, values);
}

TEST_P(Kernels, ProductsAtTheEdgesOfPanelsAndBlocks) {
  for (const auto& [m, k, n] : std::vector<GemmSize>{{1, 1, 1},
                                                     {1, 70, 531},
                                                     {2, 385, 150},
                                                     {3, 9, 257},
                                                     {9, 800, 200},
                                                     {17, 5, 1100},
                                                     {50, 1600, 65},
                                                     {140, 290, 79},
                                                     {300, 3, 17}}) {
    const Floats a = WholeNumbers({m, k + 3}).ToVector<float>();
    const Tensor b = WholeNumbers({k, n});
    Floats expected((m * n) + 1);
    expected.back() = 777;
    for (int64_t i = 0; i < m * n; ++i) {
      for (int64_t p = 0; p < k; ++p)
        expected[i] += a[(i / n * (k + 3)) + p] * b.elements<float>()[(p * n) + (i % n)];
    }
    const Tensor turned = DenseCopy({DType::kFloat32, b.buffer().get(), {{n, k}, {1, n}}});
    Floats packed((k * n) + kPackedSlackBytes);
    PackInto(b.view(), WholeBox({k, n}), {k, n}, reinterpret_cast<std::byte*>(packed.data()));
    for (const Panels& panels : {Panels{packed.data()}, PanelsOf({b.buffer().get(), n}),
                                 PanelsOf({turned.buffer().get(), k, true})}) {
      Floats c(expected.size(), 777);
      PanelGemm({m, k, n}, a.data(), k + 3, panels, c.data());
      ASSERT_TRUE(c == expected) << m << " x " << k << " x " << n;
    }
  }
}

TEST_P(Kernels, ProductsOfFloat64InEveryOrderOfTheirOperands) {
  for (const auto& [m, k, n] : std::vector<GemmSize>{
           {1, 1, 1}, {1, 70, 531}, {67, 45, 1}, {2, 385, 150}, {17, 5, 1100}, {131, 530, 79}}) {
    const Tensor a = WholeNumbers({m, k}, DType::kFloat64);
    const Tensor b = WholeNumbers({k, n}, DType::kFloat64);
    std::vector<double> expected((m * n) + 1);
    expected.back() = 777;
    for (int64_t i = 0; i < m * n; ++i) {
      for (int64_t p = 0; p < k; ++p)
        expected[i] +=
            a.elements<double>()[(i / n * k) + p] * b.elements<double>()[(p * n) + (i % n)];
    }
    const Tensor a_turned = DenseCopy({DType::kFloat64, a.buffer().get(), {{k, m}, {1, k}}});
    const Tensor b_turned = DenseCopy({DType::kFloat64, b.buffer().get(), {{n, k}, {1, n}}});
    for (const GemmOperand& left :
         {GemmOperand{a.buffer().get(), k}, {a_turned.buffer().get(), m, true}}) {
      for (const GemmOperand& right :
           {GemmOperand{b.buffer().get(), n}, {b_turned.buffer().get(), k, true}}) {
        std::vector<double> c(expected.size(), 777);
        Gemm(DType::kFloat64, {m, k, n}, left, right, reinterpret_cast<std::byte*>(c.data()));
        ASSERT_TRUE(c == expected) << m << " x " << k << " x " << n;
      }
    }
  }
}

// float64 takes the plain way, through columns.
TEST_P(Kernels, ConvolutionsAsInFloat64) {
  const Attributes padded = {{"pads", Shape{1, 1, 1, 1}}};
  for (const auto& [x, w, attributes] : std::vector<std::tuple<Shape, Shape, Attributes>>{
           {{2, 40, 19, 19}, {7, 40, 3, 3}, padded},
           {{2, 3, 9, 101}, {4, 3, 7, 7}, {{"strides", Shape{2, 2}}, {"pads", Shape{3, 3, 3, 3}}}},
           // These three suit Winograd's algorithm.
           {{3, 37, 9, 41}, {35, 37, 3, 3}, padded},
           {{1, 32, 8, 11}, {140, 32, 3, 3}, {}},
           {{2, 33, 3, 4}, {32, 33, 3, 3}, {{"pads", Shape{5, 0, 2, 5}}}},
           {{6, 300, 7, 7}, {13, 300, 1, 1}, {}},
           {{3, 3, 33, 21},
            {5, 3, 5, 2},
            {{"strides", Shape{2, 3}}, {"dilations", Shape{1, 2}}, {"pads", Shape{4, 0, 1, 3}}}},
           {{4, 6, 5, 5}, {9, 2, 3, 3}, {{"group", 3}, {"pads", Shape{1, 1, 1, 1}}}},
           {{1, 2, 1200}, {3, 2, 9}, {{"pads", Shape{4, 4}}}},
           {{2, 2, 4, 5, 6}, {3, 2, 2, 3, 2}, {}}}) {
    const auto in = [&](DType dtype) {
      return Apply("Conv", {WholeNumbers(x, dtype), WholeNumbers(w, dtype)}, attributes)
          .ToVector<float>();
    };
    EXPECT_TRUE(in(DType::kFloat32) == in(DType::kFloat64)) << ToString(x);
  }
}

void ExpectChainLikeKernels(const char* body, DType dtype) {
  const Graph graph = Parse(fmt::format(
      "({1}[3,213] x, {1}[213] y) => (z) <{1} s = {{1.5}}, {1} two = {{2}}, {1} three = {{3}},"
      "int64[1] first = {{0}}, int64[1] last = {{1}}> {{ t = Neg(x) {0} }}",
      body, dtype == DType::kFloat32 ? "float" : "double"));
  Floats x = {0, -0.0F, 200, -200, 3e38F, kInf, -kInf, NAN};
  while (x.size() < 639) x.push_back(static_cast<float>(x.size() * 37 % 101) / 8 - 6);
  const Inputs inputs = {{"x", Tensor::Of({dtype, {3, 213}}, x)},
                         {"y", Tensor::Of({dtype, {213}}, Floats(x.begin() + 3, x.begin() + 216))}};
  const pb::Plan fused = PlanOf(graph, 1);
  ASSERT_EQ(fused.ops(1).fusion(), 1);
  const auto result = [&](const pb::Plan& plan) {
    return Execute(plan, inputs).outputs[0].ToVector<double>();
  };
  const std::vector<double> got = result(fused);
  const std::vector<double> expected = result(PlanOf(graph, {.fusion = {.level = 0}}));
  for (size_t i = 0; i < got.size(); ++i)
    ASSERT_THAT(got[i], testing::NanSensitiveDoubleNear(expected[i], 0)) << body << " at " << i;
}

// The single kernels are held against the C++ library above.
TEST_P(Kernels, ChainsGiveTheBitsOfSingleKernels) {
  for (const char* body : {"z = Add(t, y)",
                           "z = Sub(t, y)",
                           "z = Sub(y, t)",
                           "z = Mul(t, t)",
                           "z = Div(t, s)",
                           "z = Div(y, t)",
                           "z = Max(t, y)",
                           "z = Min(y, t)",
                           "z = Pow(t, s)",
                           "z = Pow(t, y)",
                           "z = Pow(y, t)",
                           "z = Log(t)",
                           "z = Pow(t, two)",
                           "z = Pow(t, three)",
                           "z = Relu(t)",
                           "z = Abs(t)",
                           "z = Sqrt(t)",
                           "z = Exp(t)",
                           "z = Erf(t)",
                           "z = partita.Erfc(t)",
                           "z = partita.Atan2(t, y)",
                           "z = partita.Atan2(y, t)",
                           "z = partita.Atan2(t, s)",
                           "z = partita.Atan2(t, t)",
                           "z = Tanh(t)",
                           "z = Sigmoid(t)",
                           "z = ReduceSum(t, first)",
                           "z = ReduceMean(t, last)"}) {
    ExpectChainLikeKernels(body, DType::kFloat32);
    ExpectChainLikeKernels(body, DType::kFloat64);
  }
}

// Values of mixed sign, which every 16-bit float holds exactly.
Floats Sixteenths(int64_t count, int64_t seed) {
  Floats values;
  for (int64_t i = 0; i < count; ++i)
    values.push_back(static_cast<float>(((i + seed) * (i + 7) * 31 % 61) - 30) / 16);
  return values;
}

// The result of one query, followed by the logarithm of its softmax's denominator.
std::vector<double> PlainAttention(const float* query, const Floats& keys, const Floats& values,
                                   int64_t size, const Span& seen) {
  std::vector<double> y(size + 1);
  for (int64_t j = seen.start; j < seen.end; ++j) {
    const double weight =
        std::exp(std::inner_product(query, query + size, &keys[j * size], 0.0) / 4);
    for (int64_t d = 0; d < size; ++d) y[d] += weight * values[(j * size) + d];
    y[size] += weight;
  }
  for (int64_t d = 0; d < size; ++d) y[d] /= y[size];
  y[size] = std::log(y[size]);
  return y;
}

// A long prompt with a window, a short one, and one token of each of two other texts. The cells
// between those texts hold NaN.
TEST_P(Kernels, AttentionOfFewAndManyQueriesToCachesOfEachFloat) {
  constexpr int64_t kCells = 400;
  Shape starts = {300, 390, 270, 270};
  Shape ends = {377, 391, 275, 276};
  for (int64_t end = 190; end < 260; ++end) {
    starts.push_back(std::max<int64_t>(end - 220, 0));
    ends.push_back(end);
  }
  const int64_t count = std::ssize(ends);
  for (const auto& [dtype, heads, size] :
       {std::tuple(DType::kFloat16, 3, 80), std::tuple(DType::kBFloat16, 7, 16),
        std::tuple(DType::kFloat32, 1, 64), std::tuple(DType::kFloat16, 2, 5)}) {
    const Floats queries = Sixteenths(heads * count * size, 1);
    Floats keys = Sixteenths(kCells * size, 2);
    Floats values = Sixteenths(kCells * size, 3);
    for (const int64_t unseen : {259, 269, 276, 299, 377, 389, 391})
      keys[unseen * size] = values[unseen * size] = NAN;
    const TensorType cache = {dtype, {1, 1, kCells, size}};
    const TensorType bounds = {DType::kInt64, {1, count}};
    const Floats y =
        Apply("FilledAttention",
              {FloatTensor({1, heads, count, size}, queries), Tensor::Of(cache, keys),
               Tensor::Of(cache, values), Tensor::Of(bounds, starts), Tensor::Of(bounds, ends)},
              {{"scale", 0.25}, {"log_sums", 1}})
            .ToVector<float>();
    for (int64_t row = 0; row < heads * count; ++row) {
      const std::vector<double> expected = PlainAttention(&queries[row * size], keys, values, size,
                                                          {starts[row % count], ends[row % count]});
      for (int64_t d = 0; d <= size; ++d)
        ASSERT_NEAR(y[(row * (size + 1)) + d], expected[d], 3e-5) << Name(dtype) << ", row " << row;
    }
  }
}

TEST_P(Kernels, BroadcastAcrossSeveralBlocks) {
  const Floats y = Apply("Sub", {Arange({2, 2500}), FloatTensor({2, 1}, {1, 7})}).ToVector<float>();
  for (int i = 0; i < 5000; ++i) ASSERT_EQ(y[i], i - (i < 2500 ? 1 : 7));
}

TEST_P(Kernels, CastTruncatesAndSaturates) {
  const Tensor x = FloatTensor({8}, {1.9F, -1.9F, 127.5F, 300, -300, kInf, -kInf, NAN});
  const auto cast = [&](DType to) {
    return Apply("Cast", {x}, {{"to", static_cast<int64_t>(to)}}).ToVector<int64_t>();
  };
  EXPECT_THAT(cast(DType::kInt8), ElementsAre(1, -1, 127, 127, -128, 127, -128, 0));
  EXPECT_THAT(cast(DType::kInt64), ElementsAre(1, -1, 127, 300, -300, INT64_MAX, INT64_MIN, 0));
  EXPECT_THAT(cast(DType::kBool), testing::Each(1));
}

TEST_P(Kernels, IntegerDivisionAndPowerNeverTrap) {
  const auto ints = [](const Shape& values) { return Tensor::Of({DType::kInt32, {5}}, values); };
  EXPECT_THAT(
      Apply("Div", {ints({7, -7, 1, INT32_MIN, 0}), ints({2, 2, 0, -1, 5})}).ToVector<int>(),
      ElementsAre(3, -3, 0, INT32_MIN, 0));
  EXPECT_THAT(Apply("Pow", {ints({3, -1, 2, 0, 0}), ints({5, -3, -1, -1, 0})}).ToVector<int>(),
              ElementsAre(243, -1, 0, 0, 1));
}

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& test) { return hwy::TargetName(test.param); });

}  // namespace
}  // namespace partita
