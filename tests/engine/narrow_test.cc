// The products of narrow weights on every instruction set that this CPU has, with and without
// VNNI, against plain arithmetic. tests/python/test_narrow.py has the formats against their owners.
#include <hwy/targets.h>

#include <cmath>
#include <numeric>

#include "engine/kernels/simd/strips.h"
#include "graph/define/block_formats.h"
#include "tests/support/harness.h"
#include "tests/support/random_program.h"

namespace partita {
namespace {

class NarrowProduct : public testing::TestWithParam<std::tuple<int64_t, bool>> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(std::get<0>(GetParam()));
    AllowVnni(std::get<1>(GetParam()));
  }
  void TearDown() override {
    hwy::SetSupportedTargetsForTest(0);
    AllowVnni(true);
  }

  // The first operand is an input. If `packs`, the others are constants, and else inputs too.
  static std::vector<double> Apply(const char* op, const std::vector<Tensor>& operands,
                                   const Attributes& attributes = {}, bool packs = true) {
    Graph graph;
    Inputs inputs;
    std::vector<ValueId> values;
    for (const Tensor& operand : operands) {
      const std::string name = fmt::format("x{}", values.size());
      inputs.emplace(name, operand);
      values.push_back(packs && !values.empty() ? graph.AddConstant(name, InMemory(operand))
                                                : graph.AddInput(name, operand.type()));
    }
    graph.AddOutput("y", graph.Apply(op, "y", values, attributes));
    return Execute(PlanOf(graph, 1), inputs).outputs[0].ToVector<double>();
  }

  // Random integers. If `extreme`, each is one of the two bounds, and mostly `high`.
  Tensor Integers(DType dtype, const Shape& shape, int64_t low, int64_t high,
                  bool extreme = false) {
    Shape values(NumElements(shape));
    for (int64_t& value : values)
      value = !extreme ? dice_.Roll(low, high) : dice_.OneIn(16) ? low : high;
    return Tensor::Of({dtype, shape}, values);
  }

  Tensor Bytes(DType dtype, const Shape& shape, bool extreme) {
    return dtype == DType::kUInt8 ? Integers(dtype, shape, 0, 255, extreme)
           : extreme              ? Integers(dtype, shape, 127, -128, true)
                                  : Integers(dtype, shape, -128, 127);
  }

  // Weights of 7 bits, which are multiplied in another way. Their range has the most that allows.
  Tensor SmallBytes(DType dtype, const Shape& shape, bool extreme) {
    return dtype == DType::kUInt8 ? Integers(dtype, shape, 0, 128, extreme)
                                  : Integers(dtype, shape, -64, 64, extreme);
  }

  // The operand less its zero points, which go along `axis`, in float64.
  static Tensor Centred(const Tensor& bytes, const Tensor& zeros, size_t axis) {
    std::vector<double> values = bytes.ToVector<double>();
    const std::vector<double> offsets = zeros.ToVector<double>();
    const auto stride = static_cast<size_t>(bytes.view().window.strides[axis]);
    for (size_t i = 0; i < values.size(); ++i) values[i] -= offsets[i / stride % offsets.size()];
    return Tensor::Of({DType::kFloat64, bytes.type().shape}, values);
  }

  // Rows of whole numbers that reach 127 in every 16, so that rounding them to 8 bits changes
  // nothing.
  Tensor ExactRows(int64_t rows, int64_t depth, bool extreme) {
    const Tensor a = Integers(DType::kFloat32, {rows, depth}, -127, 127, extreme);
    for (int64_t i = 0; i < rows * depth; i += 16) a.elements<float>()[i] = 127;
    return a;
  }

  // `weights` has the columns one after another.
  static void ExpectProduct(const std::vector<double>& got, const Tensor& a,
                            const std::vector<double>& weights) {
    const auto depth = static_cast<size_t>(a.type().shape[1]);
    const size_t columns = weights.size() / depth;
    ASSERT_EQ(got.size(), a.type().shape[0] * columns);
    for (size_t i = 0; i < got.size(); ++i) {
      double sum = 0;
      double bound = 0;
      for (size_t p = 0; p < depth; ++p) {
        sum += a.elements<float>()[(i / columns * depth) + p] * weights[(i % columns * depth) + p];
        bound += 127 * std::abs(weights[(i % columns * depth) + p]);
      }
      ASSERT_NEAR(got[i], sum, 1e-5 * bound) << "at " << i;
    }
  }

  Dice dice_{1};
};

constexpr auto kByteTypes = std::to_array({DType::kUInt8, DType::kInt8});

TEST_P(NarrowProduct, IntegerProductsAreExactAlsoWhereBytesWouldSaturate) {
  for (const Shape& size :
       std::vector<Shape>{{1, 1, 1}, {1, 131, 150}, {2, 64, 64}, {13, 35, 67}, {61, 4400, 9}}) {
    for (int variant = 0; variant < 16; ++variant) {
      const bool extreme = variant % 8 >= 4;
      const Tensor a = Bytes(kByteTypes.at(variant % 2), {size[0], size[1]}, extreme);
      const DType dtype = kByteTypes.at(variant / 2 % 2);
      const Tensor b = variant < 8 ? Bytes(dtype, {size[1], size[2]}, extreme)
                                   : SmallBytes(dtype, {size[1], size[2]}, extreme);
      const Tensor a_zero = Bytes(a.type().dtype, {}, false);
      const Tensor b_zero = Bytes(b.type().dtype, {size[2]}, false);
      ASSERT_TRUE(Apply("QuantizedMatMul", {a, b, a_zero, b_zero}, {}, variant % 3 != 0) ==
                  Apply("MatMul", {Centred(a, a_zero, 0), Centred(b, b_zero, 1)}))
          << ToString(size) << ", variant " << variant;
    }
  }
}

TEST_P(NarrowProduct, IntegerConvolutionsAreExact) {
  const std::vector<std::tuple<Shape, Shape, Attributes>> cases = {
      {{2, 8, 19, 19}, {7, 8, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}}},
      {{1, 3, 9, 41}, {4, 3, 7, 7}, {{"strides", Shape{2, 2}}, {"pads", Shape{3, 3, 3, 3}}}},
      {{3, 70, 7, 7}, {13, 70, 1, 1}, {}},
      {{2, 15, 12, 5}, {9, 5, 3, 2}, {{"group", 3}, {"dilations", Shape{2, 1}}}},
      {{1, 4, 90}, {4, 1, 9}, {{"group", 4}, {"pads", Shape{12, 4}}}}};
  for (const auto& [image, filters, attributes] : cases) {
    for (int variant = 0; variant < 8; ++variant) {
      const Tensor x = Bytes(kByteTypes.at(variant % 2), image, variant % 4 == 2);
      const DType dtype = kByteTypes.at(variant / 2 % 2);
      const Tensor w = variant < 4 ? Bytes(dtype, filters, variant == 2)
                                   : SmallBytes(dtype, filters, variant == 6);
      const Tensor x_zero = Bytes(x.type().dtype, {}, false);
      const Tensor w_zero = Bytes(w.type().dtype, {filters[0]}, false);
      ASSERT_TRUE(Apply("QuantizedConv", {x, w, x_zero, w_zero}, attributes, variant != 1) ==
                  Apply("Conv", {Centred(x, x_zero, 0), Centred(w, w_zero, 0)}, attributes))
          << ToString(image) << ", variant " << variant;
    }
  }
}

TEST_P(NarrowProduct, FormatsWithScalesMultiplyAsThePlainCodeDecodesThem) {
  for (const BlockFormat& format : kBlockFormats) {
    for (int variant = 0; variant < 8 && format.has_scales(); ++variant) {
      SCOPED_TRACE(fmt::format("{}, variant {}", format.name, variant));
      const bool extreme = variant >= 4;
      const int64_t blocks = (1024 / format.weights) + 1;
      // Q8_0's weights are signed, so its largest is -128.
      const Tensor bytes = Integers(DType::kUInt8, {37, blocks, format.bytes}, extreme ? 127 : 0,
                                    extreme && format.bits == 8 ? 128 : 255, extreme);
      for (int64_t at = 0; at < bytes.type().bytes(); at += format.bytes) {
        // The floats are at one end of a block. These bits keep them finite.
        for (const int64_t high : format.bits == 6 ? Shape{format.bytes - 1} : Shape{1, 3})
          bytes.elements<uint8_t>()[at + high] &= 0xBF;
      }
      const Attributes named = {{"format", std::string(format.name)}};
      const std::vector<double> weights = Apply("DequantizeBlocks", {bytes}, named);
      hwy::SetSupportedTargetsForTest(HWY_STATIC_TARGET);
      const std::vector<double> plain = Apply("DequantizeBlocks", {bytes}, named);
      SetUp();
      for (size_t i = 0; i < plain.size(); ++i)
        ASSERT_NEAR(weights[i], plain[i], 4e-6 * std::abs(plain[i]));
      const Tensor a =
          ExactRows(variant % 2 == 0 ? 1 : 2 + variant, blocks * format.weights, extreme);
      Attributes attributes = named;
      attributes["rounds"] = variant / 2 % 2;
      ExpectProduct(Apply("BlockMatMul", {a, bytes}, attributes, variant != 3), a, plain);
    }
  }
}

TEST_P(NarrowProduct, PlainIntegersMultiplyWithTheirScalesAndZeroPoints) {
  for (int variant = 0; variant < 72; ++variant) {
    SCOPED_TRACE(fmt::format("variant {}", variant));
    const int bits = 2 << (variant % 3);
    const int64_t block = 16 << (variant / 3 % 3);
    const int64_t blocks = dice_.Roll(1, 5);
    const int64_t columns = dice_.Roll(1, 70);
    const bool extreme = dice_.OneIn(2);
    const Tensor a =
        ExactRows(variant / 18 % 2 == 0 ? 1 : dice_.Roll(2, 9), blocks * block, extreme);
    std::vector<Tensor> operands = {
        a, Integers(DType::kUInt8, {columns, blocks, block * bits / 8}, 0, 255, extreme),
        Integers(dice_.OneIn(2) ? DType::kFloat32 : DType::kFloat16, {columns, blocks}, -9, 9)};
    const int64_t zero_bytes = DivideUp(blocks * bits, 8);
    if (variant / 36 == 1)
      operands.push_back(Integers(DType::kUInt8, {columns, zero_bytes}, 0, 255));
    const auto field = [&](const Tensor& packed, int64_t index) {
      return (packed.elements<uint8_t>()[index * bits / 8] >> (index * bits % 8)) &
             ((1 << bits) - 1);
    };
    const std::vector<double> scales = operands[2].ToVector<double>();
    std::vector<double> weights;
    for (int64_t i = 0; i < columns * blocks * block; ++i) {
      const int64_t b = i / block;
      const int zero = operands.size() > 3
                           ? field(operands[3], (b / blocks * zero_bytes * 8 / bits) + (b % blocks))
                           : 1 << (bits - 1);
      weights.push_back((field(operands[1], i) - zero) * scales[b]);
    }
    ExpectProduct(Apply("BlockMatMul", operands,
                        {{"format", fmt::format("UINT{}", bits)}, {"rounds", variant / 9 % 2}},
                        !dice_.OneIn(4)),
                  a, weights);
  }
}

TEST_P(NarrowProduct, RoundedActivationsKeepNaN) {
  const Tensor a = ExactRows(2, 32, false);
  a.elements<float>()[5] = NAN;
  const Tensor weights = Integers(DType::kUInt8, {1, 1, 16}, 0, 255);
  const std::vector<double> y =
      Apply("BlockMatMul", {a, weights, Ones({1, 1})}, {{"format", "UINT4"}, {"rounds", 1}});
  EXPECT_TRUE(std::isnan(y[0]) && std::isfinite(y[1]));
}

TEST_P(NarrowProduct, WeightsOf16BitsGiveTheirFloat32Product) {
  for (const Shape& size :
       std::vector<Shape>{{1, 70, 531}, {3, 9, 257}, {9, 800, 3}, {50, 33, 130}}) {
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
      const Tensor a = Integers(dtype, {size[0], size[1]}, -3, 3);
      const Tensor b = Integers(dtype, {size[1], size[2]}, -3, 3);
      ASSERT_TRUE(Apply("MatMul", {a, b}) == Apply("MatMul", {a, b}, {}, /*packs=*/false))
          << ToString(size);
    }
  }
}

TEST_P(NarrowProduct, CastsOfFloat16KeepEveryValueAndRoundToTheNearest) {
  const Tensor halves({DType::kFloat16, {(1 << 16) - 1}});
  std::iota(reinterpret_cast<uint16_t*>(halves.buffer().get()),
            reinterpret_cast<uint16_t*>(halves.buffer().get()) + (1 << 16) - 1, 0);
  const auto same = [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); };
  std::vector<double> values = halves.ToVector<double>();
  EXPECT_TRUE(std::ranges::equal(Apply("Cast", {halves}, {{"to", 1}}), values, same));
  for (double& value : values) value = static_cast<float>(value * (1 + 0x1p-11));
  EXPECT_TRUE(std::ranges::equal(
      Apply("Cast", {Tensor::Of({DType::kFloat32, halves.type().shape}, values)}, {{"to", 10}}),
      Tensor::Of(halves.type(), values).ToVector<double>(), same));
}

std::vector<std::tuple<int64_t, bool>> VectorPaths() {
  std::vector<std::tuple<int64_t, bool>> paths;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets())
    paths.emplace_back(target, false);
  if (UsesVnni()) paths.emplace_back(std::get<0>(paths[0]), true);
  return paths;
}

INSTANTIATE_TEST_SUITE_P(, NarrowProduct, testing::ValuesIn(VectorPaths()), [](const auto& test) {
  return hwy::TargetName(std::get<0>(test.param)) +
         std::string(std::get<1>(test.param) ? "_VNNI" : "");
});

}  // namespace
}  // namespace partita
