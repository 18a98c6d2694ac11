// The operators that ONNX Runtime's quantisers write.
#include <fmt/core.h>

#include "graph/ops/families.h"
#include "graph/ops/quantize.h"
#include "tensor/error.h"

namespace partita {
namespace {

// A last block that the depth does not fill meets zeros. Level 4 of accuracy asks for 8-bit
// activations, and the others get float32.
Terms ExpandMatMulNBits(const Call& call) {
  enum Input : uint8_t { kA, kB, kScales, kZeros, kGroups, kBias };
  const int64_t bits = call.Int("bits", 4);
  const int64_t block = call.Int("block_size");
  const int64_t depth = call.Int("K");
  const int64_t columns = call.Int("N");
  if ((bits != 2 && bits != 4 && bits != 8) || call.Has(kGroups) || call.Flag("weight_prepacked"))
    throw InputError(
        "Partita does not have its forms with g_idx, weight_prepacked, or other bits than 2, 4 and "
        "8");
  if (block < 1 || block > kMaxElements || call[kA].Size(-1) != depth)
    throw InputError("K = {} in blocks of {} does not fit {}", depth, block,
                     ToString(call[kA].shape()));
  const int64_t blocks = DivideUp(depth, block);
  const Term a = call[kA].Widened();
  const Term scales =
      call[kScales].dtype() == DType::kFloat16 ? call[kScales] : call[kScales].Widened();
  Terms operands = {a.Pad(-1, 0, (blocks * block) - depth, a.Like(0)),
                    call[kB].Reshape({columns, blocks, block * bits / 8}),
                    scales.Reshape({columns, blocks})};
  if (call.Has(kZeros)) {
    const Term zeros = call[kZeros].Widened();
    operands.push_back(
        zeros.Reshape({columns, IsFloat(zeros.dtype()) ? blocks : DivideUp(blocks * bits, 8)}));
  }
  const Term y = Apply("BlockMatMul", operands,
                       {{"format", fmt::format("UINT{}", bits)},
                        {"rounds", call.Int("accuracy_level", 0) == 4 ? 1 : 0}})
                     .Named("matmul");
  return {(call.Has(kBias) ? (y + call[kBias].Widened()).Named("bias") : y).Cast(call[kA].dtype())};
}

// Only the rows that are chosen are decoded. "int4" is the importer's: the table has the bytes of
// 4-bit integers, unsigned (1) or signed (2), and the zero points are unpacked.
Terms ExpandGatherBlockQuantized(const Call& call) {
  const int64_t int4 = call.Int("int4", 0);
  const int64_t bits = int4 != 0 ? 4 : call.Int("bits", 4);
  const bool bytes = int4 != 0 || call[0].dtype() == DType::kUInt8;
  const int64_t block = call.Int("block_size", 128);
  const int64_t axis = call[0].Axis(call.Int("gather_axis", 0));
  if (!bytes || block < 1 || axis + 1 == call[0].dims() ||
      call[0].Axis(call.Int("quantize_axis", 1)) + 1 != call[0].dims())
    throw InputError(
        "Partita does not have its forms other than rows of integers, with blocks along the last "
        "axis");
  const auto rows = [&](const Term& table) {
    return Apply("Gather", {table, call[1]}, {{"axis", axis}});
  };
  const auto unpacked = [&](const Term& x) {
    return bits == 8 ? x
                     : Apply("UnpackBits", {x}, {{"bits", bits}, {"signed", int4 == 2 ? 1 : 0}});
  };
  const Term integers = unpacked(rows(call[0]));
  const Term scales = rows(call[2]).Widened().Before(1);
  const int64_t blocks = scales.Size(-2);
  const int64_t size = integers.Size(-1);
  if (blocks != DivideUp(size, block))
    throw InputError("its scales {} are not for blocks of {}", ToString(call[2].shape()), block);
  Term zeros = scales.Like(int4 != 0 ? 0 : 1 << (bits - 1));
  if (call.Has(3))
    zeros = (int4 != 0 ? rows(call[3]) : unpacked(rows(call[3])))
                .Slice(-1, 0, blocks)
                .Cast(DType::kFloat32)
                .Before(1);
  Shape shape = scales.shape();
  shape.back() = block;
  const Term padded = integers.Pad(-1, 0, (blocks * block) - size, integers.Like(0));
  const Term y = (padded.Reshape(shape).Cast(DType::kFloat32) - zeros) * scales;
  return {y.Reshape(padded.shape()).Slice(-1, 0, size).Cast(call[2].dtype())};
}

Term ScaledProduct(const Term& a, const Term& b, const std::optional<Term>& bias) {
  const Term y = Binary("MatMul", a, b);
  return bias ? y + bias->Widened() : y;
}

Terms ExpandDynamicQuantizeMatMul(const Call& call) {
  const Terms a = ApplyAll(call.body, "DynamicQuantizeLinear", {call[0]}, {});
  return {ScaledProduct(Dequantized(a[0], a[1], a[2]), Dequantized(call, 1), call.Maybe(4))};
}

Terms ExpandMatMulIntegerToFloat(const Call& call) {
  return {ScaledProduct(Dequantized(call[0], call[2], call.Maybe(4), -2),
                        Dequantized(call[1], call[3], call.Maybe(5)), call.Maybe(6))
              .Cast(call[2].dtype())};
}

// The bias is int32, in steps of alpha times the two scales.
Terms ExpandQGemm(const Call& call) {
  const bool turned = call.Flag("transB");
  const double alpha = call.Float("alpha", 1);
  Terms operands = {Dequantized(call, 0), Dequantized(call, 3, turned ? 0 : 1)};
  if (call.Has(6)) operands.push_back(Dequantized(call[6], call[1] * call[4], {}));
  const Term y = Apply("Gemm", operands,
                       {{"transA", call.Int("transA", 0)},
                        {"transB", turned ? 1 : 0},
                        {"alpha", alpha},
                        {"beta", alpha}});
  return {call.Has(7) ? Quantized(y, call, 7, call[0].dtype()) : y};
}

// The standard operator on `count` dequantised inputs, quantised again.
Terms InFloats(std::string_view op, size_t count, const Call& call) {
  if (call.Flag("channels_last"))
    throw InputError("Partita does not have its form with channels_last");
  Terms operands;
  for (size_t i = 0; i < count; ++i) operands.push_back(Dequantized(call, 3 * i));
  Attributes attributes = call.attributes;
  std::erase_if(attributes, [&](const auto& entry) { return !FindOp(op)->Knows(entry.first); });
  if (const auto upgrade = FindOp(op)->upgrade) upgrade(call.Int("opset", INT64_MAX), attributes);
  return {Quantized(Apply(op, operands, attributes), call, 3 * count, call[0].dtype())};
}

// The output's scale and zero point come first.
Terms ExpandQLinearConcat(const Call& call) {
  Terms parts;
  for (size_t i = 2; i < call.inputs.size(); i += 3) parts.push_back(Dequantized(call, i));
  return {Quantized(Concat(parts, call.Int("axis")), call, 0, call[2].dtype())};
}

}  // namespace

std::vector<OpDef> MicrosoftQuantizeOps() {
  const TensorType one = F32({});
  const TensorType zero = U8({});
  const TensorType x = U8({4, 6, 5});
  const Example unary = {{x, one, zero, one, zero}};
  const Example binary = {{x, one, zero, x, one, zero, one, zero}};
  const auto linear = [](std::string_view name, decltype(OpDef::expand) expand,
                         const Example& example, std::vector<std::string_view> attributes = {}) {
    return WithInputs(Composed(name, expand, example, std::move(attributes)), 2,
                      example.inputs.size());
  };
  return {
      WithInputs(TakingHalf(Composed(
                     "com.microsoft.MatMulNBits", ExpandMatMulNBits,
                     {{F32({6, 48}), U8({5, 3, 4}), F32({5, 3})},
                      {{"K", 48}, {"N", 5}, {"bits", 2}, {"block_size", 16}}},
                     {"K", "N", "bits", "block_size", "accuracy_level", "weight_prepacked"})),
                 3, 6),
      WithInputs(
          TakingHalf(Composed("com.microsoft.GatherBlockQuantized", ExpandGatherBlockQuantized,
                              {{U8({7, 16}), I64({6}), F32({7, 2})}, {{"block_size", 16}}},
                              {"bits", "block_size", "gather_axis", "quantize_axis", "int4"})),
          3, 4),
      WithInputs(Composed("com.microsoft.DynamicQuantizeMatMul", ExpandDynamicQuantizeMatMul,
                          {{F32({6, 5}), I8({5, 4}), F32({4})}}),
                 3, 5),
      WithInputs(TakingHalf(Composed("com.microsoft.MatMulIntegerToFloat",
                                     ExpandMatMulIntegerToFloat, {{x, I8({5, 3}), one, F32({3})}})),
                 4, 7),
      WithInputs(Composed("com.microsoft.QGemm", ExpandQGemm,
                          {{U8({6, 5}), one, zero, I8({5, 4}), one, I8({})}},
                          {"alpha", "transA", "transB"}),
                 6, 9),
      linear(
          "com.microsoft.QLinearAdd", [](const Call& call) { return InFloats("Add", 2, call); },
          binary),
      linear(
          "com.microsoft.QLinearMul", [](const Call& call) { return InFloats("Mul", 2, call); },
          binary),
      linear(
          "com.microsoft.QLinearSigmoid",
          [](const Call& call) { return InFloats("Sigmoid", 1, call); }, unary),
      linear("com.microsoft.QLinearLeakyRelu",
             [](const Call& call) { return InFloats("LeakyRelu", 1, call); }, unary, {"alpha"}),
      linear("com.microsoft.QLinearSoftmax",
             [](const Call& call) { return InFloats("Softmax", 1, call); }, unary,
             {"axis", "opset"}),
      linear("com.microsoft.QLinearGlobalAveragePool",
             [](const Call& call) { return InFloats("GlobalAveragePool", 1, call); }, unary,
             {"channels_last"}),
      linear("com.microsoft.QLinearAveragePool",
             [](const Call& call) { return InFloats("AveragePool", 1, call); },
             {unary.inputs, {{"kernel_shape", Shape{2}}}},
             {"channels_last", "auto_pad", "ceil_mode", "count_include_pad", "kernel_shape", "pads",
              "strides"}),
      WithInputs(Composed("com.microsoft.QLinearConcat", ExpandQLinearConcat,
                          {{one, zero, x, one, zero, x, one, zero}, {{"axis", 1}}}, {"axis"}),
                 5, kAnyNumber)};
}

}  // namespace partita
