// Linear quantisation to and from integers of 8, 16 or 32 bits, and operators on such integers.
// Their products are written in floats, and graph/passes/narrow.h makes integer kernels of them.
#include "graph/ops/quantize.h"

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// A scale or a zero point, for the whole of x, along an axis or in blocks, shaped to broadcast.
Term Spread(const Call& call, const Term& values) {
  const Term& x = call[0];
  const int64_t block = call.Int("block_size", 0);
  if (block <= 0 && NumElements(values.shape()) == 1) return values.Reshape({});
  const int64_t axis = x.dims() == 1 ? 0 : x.Axis(call.Int("axis", 1));
  Shape due = block > 0 ? x.shape() : Shape{x.Size(axis)};
  if (block > 0) due[axis] = (due[axis] / block) + (due[axis] % block == 0 ? 0 : 1);
  if (values.shape() != due)
    throw InputError("a scale or zero point must be {}, not {}", ToString(due),
                     ToString(values.shape()));
  if (block <= 0) return values.Before(x.dims() - 1 - axis);
  return Apply(
      "Gather",
      {values, Iota(call.body, x.Size(axis)) / Constant(call.body, DType::kInt64, {}, block)},
      {{"axis", axis}});
}

// Round takes a tie to the even number, and Cast saturates.
Terms ExpandQuantize(const Call& call) {
  const DType dtype = DTypeAttribute(call.attributes, "output_dtype",
                                     call.Has(2) ? call[2].dtype() : DType::kUInt8);
  CommonDType({{dtype, {}}}, IsInteger);
  const DType precision = DTypeAttribute(
      call.attributes, "precision", IsFloat(call[1].dtype()) ? call[1].dtype() : DType::kFloat64);
  const Term steps =
      (call[0].Cast(precision) / Spread(call, call[1].Cast(precision))).Widened().Map("Round");
  return {(call.Has(2) ? steps + Spread(call, call[2]).Cast(steps.dtype()) : steps).Cast(dtype)};
}

Terms ExpandDequantize(const Call& call) {
  CommonDType({{call[0].dtype(), {}}}, IsInteger);
  const Term scale = Spread(call, call[1]).Widened();
  const Term steps = call[0].Cast(scale.dtype());
  const Term y = (call.Has(2) ? steps - Spread(call, call[2]).Cast(scale.dtype()) : steps) * scale;
  return {y.Cast(DTypeAttribute(call.attributes, "output_dtype", call[1].dtype()))};
}

Terms ExpandDynamicQuantize(const Call& call) {
  const Term& x = call[0];
  const Term low = Min(x.Reduce("ReduceMin", x.AxesFrom(0), false), 0.0);
  const Term range = Max(x.Reduce("ReduceMax", x.AxesFrom(0), false), 0.0) - low;
  const Term scale = Where(Equal(range, 0.0), 1.0, range / 255.0);
  const Term zero = (0.0 - (low / scale)).Map("Round").Cast(DType::kUInt8);
  return {Apply("QuantizeLinear", {x, scale, zero}), scale, zero};
}

// A vector of zero points has one for each row of the left operand, or each column of the right.
Terms ExpandMatMulInteger(const Call& call) {
  const auto centred = [&](size_t i) {
    Term x = call[i].Cast(DType::kInt32);
    if (!call.Has(i + 2)) return x;
    const Term zero = call[i + 2].Cast(DType::kInt32);
    return x - (i == 0 && zero.dims() == 1 && x.dims() > 1 ? zero.Before(1) : zero);
  };
  return {Binary("MatMul", centred(0), centred(1))};
}

Terms ExpandQLinearMatMul(const Call& call) {
  return {Quantized(Binary("MatMul", Dequantized(call, 0, -2), Dequantized(call, 3)), call, 6,
                    DType::kUInt8)};
}

// The bias is int32, in steps of the two scales' product.
Terms ExpandQLinearConv(const Call& call) {
  Terms operands = {Dequantized(call, 0), Dequantized(call, 3, 0)};
  if (call.Has(8))
    operands.push_back(Dequantized(call[8], call[1].Widened() * call[4].Widened(), {}));
  return {Quantized(Apply("Conv", operands, call.attributes), call, 6, DType::kUInt8)};
}

Terms ExpandConvInteger(const Call& call) {
  Attributes attributes = call.attributes;
  attributes.erase(std::string(kLeftOut));
  const auto zero = [&](size_t i) { return call.Maybe(i + 2).value_or(call[i].Like(0)); };
  return {Apply("QuantizedConv", {call[0], call[1], zero(0), zero(1)}, attributes)};
}

// The importer writes these two for ONNX's 4-bit integers, which it keeps as the bytes that hold
// them.
Terms ExpandInt4Values(const Call& call) {
  const Shape shape = call.Ints("shape");
  const Term values = Apply("UnpackBits", {call[0]}, {{"bits", 4}, {"signed", call.Int("signed")}});
  return {(values.dims() == 1 ? values.Slice(0, 0, NumElements(shape)) : values).Reshape(shape)};
}

// The inputs are floats, the bytes of a matrix [depth, columns], and its scales and zero points
// [blocks, columns].
Terms ExpandInt4MatMul(const Call& call) {
  const int64_t block = call.Int("block_size");
  const bool is_signed = call.Flag("signed");
  if (block < 1 || call[1].dims() != 2) throw InputError("it takes a matrix in blocks");
  const Term scales = call[2].dtype() == DType::kFloat16 ? call[2] : call[2].Widened();
  Terms operands = {
      call[0].Widened(),
      call[1].Reshape({call[1].Size(0) / block, block, call[1].Size(1)}).Transpose({2, 0, 1}),
      scales.Transposed()};
  if (call.Has(3)) {
    operands.push_back((call[3].Cast(DType::kFloat32) + (is_signed ? 8.0 : 0.0)).Transposed());
  } else if (!is_signed) {
    operands.push_back(operands[0].Like(0).Expand(operands[2].shape()));
  }
  return {Apply("BlockMatMul", operands, {{"format", is_signed ? "INT4_PAIRS" : "UINT4_PAIRS"}})
              .Cast(call[0].dtype())};
}

}  // namespace

Term Dequantized(const Term& integers, const Term& scale, const std::optional<Term>& zero,
                 int64_t axis) {
  CommonDType({{integers.dtype(), {}}}, IsInteger);
  const auto fitted = [&](const Term& values) {
    if (NumElements(values.shape()) == 1) return values.Reshape({});
    return values.dims() == 1 ? values.Before(integers.dims() - 1 - integers.Axis(axis)) : values;
  };
  const Term steps = integers.Cast(DType::kFloat32);
  return (zero ? steps - fitted(*zero).Cast(DType::kFloat32) : steps) * fitted(scale).Widened();
}

Term Dequantized(const Call& call, size_t first, int64_t axis) {
  return Dequantized(call[first], call[first + 1], call.Maybe(first + 2), axis);
}

Term Quantized(const Term& x, const Call& call, size_t first, DType dtype) {
  return Apply(
      "QuantizeLinear",
      {x, call[first].Widened(), call.Maybe(first + 1).value_or(Constant(call.body, dtype, {}, 0))},
      {{"axis", -1}});
}

std::vector<OpDef> QuantizeOps() {
  const std::vector<std::string_view> sliding = {"auto_pad",     "dilations", "group",
                                                 "kernel_shape", "pads",      "strides"};
  const TensorType one = F32({});
  return {
      {.name = "QuantizeLinear",
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {"axis", "block_size", "output_dtype", "precision", "saturate"},
       .expand = ExpandQuantize,
       .rounds_on_purpose = true,
       .takes_half = true,
       .example = {{F32({6, 5}), F32({5}), I8({5})}}},
      {.name = "DequantizeLinear",
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {"axis", "block_size", "output_dtype"},
       .expand = ExpandDequantize,
       .takes_half = true,
       .example = {{I8({6, 5}), F32({5}), I8({5})}}},
      Composed("DynamicQuantizeLinear", ExpandDynamicQuantize, {{F32({6, 5})}}),
      Composed("MatMulInteger", ExpandMatMulInteger, {{I8({6, 5}), I8({5, 4}), I8({}), I8({4})}},
               {}, 2),
      TakingHalf(Composed("QLinearMatMul", ExpandQLinearMatMul,
                          {{U8({6, 5}), one, U8({}), I8({5, 4}), F32({4}), I8({4}), one, U8({})}})),
      Composed(
          "QLinearConv", ExpandQLinearConv,
          {{U8({2, 4, 9}), one, U8({}), I8({5, 4, 1}), F32({5}), I8({5}), one, U8({}), I32({5})}},
          sliding, 1),
      Composed("ConvInteger", ExpandConvInteger, {{U8({2, 4, 9}), I8({5, 4, 3}), U8({}), I8({5})}},
               sliding, 2),
      Own(Composed("Int4Values", ExpandInt4Values,
                   {{U8({6, 2})}, {{"shape", Shape{6, 4}}, {"signed", 1}}}, {"shape", "signed"})),
      Own(TakingHalf(Composed("Int4MatMul", ExpandInt4MatMul,
                              {{F32({6, 32}), U8({32, 3}), F32({2, 6}), I8({2, 6})},
                               {{"block_size", 16}, {"signed", 1}}},
                              {"block_size", "signed"}, 1)))};
}

}  // namespace partita
