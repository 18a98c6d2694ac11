// Linear quantisation to and from integers of 8, 16 or 32 bits.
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

}  // namespace

std::vector<OpDef> QuantizeOps() {
  const auto bytes = [](Shape shape) { return TensorType{DType::kInt8, std::move(shape)}; };
  return {{.name = "QuantizeLinear",
           .min_inputs = 2,
           .max_inputs = 3,
           .attributes = {"axis", "block_size", "output_dtype", "precision", "saturate"},
           .expand = ExpandQuantize,
           .takes_half = true,
           .example = {{F32({6, 5}), F32({5}), bytes({5})}}},
          {.name = "DequantizeLinear",
           .min_inputs = 2,
           .max_inputs = 3,
           .attributes = {"axis", "block_size", "output_dtype"},
           .expand = ExpandDequantize,
           .takes_half = true,
           .example = {{bytes({6, 5}), F32({5}), bytes({5})}}},
          Composed("DynamicQuantizeLinear", ExpandDynamicQuantize, {{F32({6, 5})}}),
          Composed("MatMulInteger", ExpandMatMulInteger,
                   {{bytes({6, 5}), bytes({5, 4}), bytes({}), bytes({4})}}, {}, 2)};
}

}  // namespace partita
