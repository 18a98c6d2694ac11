// The vector code of every instruction set that this CPU has, against the C++ library in float64.
#include <hwy/targets.h>

#include <cmath>
#include <limits>

#include "engine/kernels/packed_gemm.h"
#include "tests/harness.h"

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

// Small whole numbers make every sum exact.
TEST_P(Kernels, PackedGemmAtTheEdgesOfTilesAndBlocks) {
  for (const auto& [m, k, n] : std::vector<GemmSize>{
           {1, 1, 1}, {2, 385, 17}, {9, 800, 200}, {10, 5, 384}, {11, 384, 193}}) {
    Floats a(m * (k + 3));
    Floats b(k * (n + 1));
    for (size_t i = 0; i < a.size(); ++i) a[i] = static_cast<float>(i * 7 % 23) - 11;
    for (size_t i = 0; i < b.size(); ++i) b[i] = static_cast<float>(i * 5 % 19) - 9;
    Floats expected((m * n) + 1);
    Floats c(expected.size(), expected.back() = 777);
    for (int64_t i = 0; i < m * n; ++i) {
      for (int64_t p = 0; p < k; ++p)
        expected[i] += a[(i / n * (k + 3)) + p] * b[(p * (n + 1)) + (i % n)];
    }
    const auto bytes = [](Floats& values) { return reinterpret_cast<std::byte*>(values.data()); };
    PackedGemm({m, k, n}, {bytes(a), k + 3}, {bytes(b), n + 1}, bytes(c));
    EXPECT_EQ(c, expected);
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
