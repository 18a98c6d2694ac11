// The products that read narrow weights as they are. Other operators expand into these, and
// graph/passes/narrow.h turns products of dequantised operands into them.
#include "graph/ops/narrow.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "graph/define/packings.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

bool IsByte(DType dtype) { return IsInteger(dtype) && SizeOf(dtype) == 1; }

// A zero point or a scale has one element, or `count` along one dimension, which gets `factor`.
FactorMap MapOfParameter(const TensorType& parameter, int64_t count, std::optional<size_t> factor) {
  FactorMap map(parameter.shape.size());
  const int64_t elements = NumElements(parameter.shape);
  if (elements == 1) return map;
  const auto along = std::ranges::find(parameter.shape, count);
  if (elements != count || along == parameter.shape.end())
    throw InputError("a scale or zero point must have 1 or {} elements, not {}", count,
                     ToString(parameter.shape));
  map[along - parameter.shape.begin()] = factor;
  return map;
}

// The inputs are a, b, their zero points, and perhaps their scales. Without those the result is
// int32. `columns` is the dimension of b along which its parameters may vary.
Signature InferQuantized(std::string_view product, const Types& inputs, Attributes& attributes,
                         size_t columns) {
  if (inputs.size() == 5) throw InputError("it needs both scales, or neither");
  Signature signature =
      FindOp(product)->infer({F32(inputs[0].shape), F32(inputs[1].shape)}, attributes);
  CommonDType({inputs[1], inputs[3]}, IsByte);
  if (inputs.size() == 4) {
    signature.outputs[0].dtype = DType::kInt32;
  } else {
    CommonDType({signature.outputs[0], inputs[4], inputs[5]});
  }
  const bool floats =
      product == "MatMul" && inputs[0].dtype == signature.outputs[0].dtype && inputs.size() > 4;
  CommonDType(floats ? Types{inputs[2]} : Types{inputs[0], inputs[2]}, IsByte);
  ShardingRule& rule = signature.rule;
  const std::optional<size_t> factor = rule.inputs[1].at(columns);
  for (size_t i = 2; i < inputs.size(); ++i)
    rule.inputs.push_back(
        MapOfParameter(inputs[i], i % 2 == 0 ? 1 : inputs[1].shape[columns], factor));
  return signature;
}

// If a is float32, it is taken as it is, and its zero point and scale are ignored.
Signature InferQuantizedMatMul(const Types& inputs, Attributes& attributes) {
  if (inputs[1].shape.size() < 2)
    throw InputError("it multiplies by matrices, not by {}", ToString(inputs[1].shape));
  return InferQuantized("MatMul", inputs, attributes, inputs[1].shape.size() - 1);
}

Signature InferQuantizedConv(const Types& inputs, Attributes& attributes) {
  return InferQuantized("Conv", inputs, attributes, 0);
}

// Integers are multiplied at least twice as fast as floats. Each call widens every weight.
void NarrowWork(const Types& inputs, const Types& outputs, double weights, bool integers,
                Work& work) {
  constexpr double kOpsToWiden = 0.5;
  work.matrix_flops = (integers ? 1 : 2) * static_cast<double>(NumElements(outputs[0].shape)) *
                      static_cast<double>(inputs[0].shape.back());
  work.vector_ops =
      (kOpsToWiden * weights) + (2 * static_cast<double>(NumElements(inputs[0].shape)));
  work.packed_bytes = 4 * weights;
}

void QuantizedMatMulWork(const Types& inputs, const Types& outputs,
                         const Attributes& /*attributes*/, Work& work) {
  NarrowWork(inputs, outputs, work.bytes_read[1], IsByte(inputs[0].dtype), work);
}

void QuantizedConvWork(const Types& inputs, const Types& outputs, const Attributes& attributes,
                       Work& work) {
  FindOp("Conv")->work({F32(inputs[0].shape), inputs[1]}, outputs, attributes, work);
  work.matrix_flops /= 2;
  work.vector_ops /= 2;
}

// Returns how many weights a block has.
int64_t CheckBlocks(const BlockFormat& format, const TensorType& blocks) {
  const int64_t bytes = blocks.shape.size() < 2 ? 0 : blocks.shape.back();
  const int64_t weights = format.WeightsIn(bytes);
  const bool fits = format.has_scales()
                        ? bytes == format.bytes
                        : weights >= 16 && std::has_single_bit(static_cast<uint64_t>(bytes));
  if (blocks.dtype == DType::kUInt8 && fits) return weights;
  throw InputError("{} is not blocks of {}, which are uint8 with {} in the last dimension",
                   ToString(blocks), format.name,
                   format.has_scales() ? fmt::format("{} bytes", format.bytes)
                                       : "a power of two of at least 16 weights");
}

// The inputs are float32 rows, the blocks [columns, blocks, bytes] and, for a format that lacks
// them, scales [columns, blocks] and perhaps zero points. Those are float32 like the scales, or
// bytes that are packed like the weights. The factor of the depth counts blocks.
Signature InferBlockMatMul(const Types& inputs, Attributes& attributes) {
  const BlockFormat& format = FormatOf(attributes);
  attributes["rounds"] = IntAttribute(attributes, "rounds", format.has_scales() ? 1 : 0);
  const int64_t weights = CheckBlocks(format, inputs[1]);
  const Shape& b = inputs[1].shape;
  if (b.size() != 3 || format.has_scales() != (inputs.size() == 2))
    throw InputError("it takes a matrix of blocks, and scales just if {} lacks them", format.name);
  const Shape each = {b[0] * format.columns, b[1]};
  Signature signature =
      FindOp("MatMul")->infer({inputs[0], F32({b[1] * weights, each[0]})}, attributes);
  ShardingRule& rule = signature.rule;
  const size_t depth = rule.inputs[1][0].value();
  const size_t columns = rule.inputs[1][1].value();
  rule.factors[depth].size = b[1];
  rule.factors[columns].size = b[0];
  rule.inputs[1] = {columns, depth, rule.AddFactor(b[2], Factor::Kind::kWhole)};
  for (size_t i = 2; i < inputs.size(); ++i) {
    const TensorType bytes = U8({each[0], DivideUp(b[1] * format.bits, 8)});
    if (i == 3 && inputs[i] == bytes) {
      rule.inputs.push_back({columns, rule.AddFactor(bytes.shape[1], Factor::Kind::kWhole)});
    } else if (inputs[i] == F32(each) ||
               (i == 2 && inputs[i] == TensorType{DType::kFloat16, each})) {
      rule.inputs.push_back({columns, depth});
    } else {
      throw InputError("its {} must be {}, not {}", i == 2 ? "scales" : "zero points",
                       ToString(F32(each)), ToString(inputs[i]));
    }
  }
  return signature;
}

void BlockMatMulWork(const Types& inputs, const Types& outputs, const Attributes& attributes,
                     Work& work) {
  const auto weights =
      static_cast<double>(inputs[0].shape.back()) * static_cast<double>(outputs[0].shape.back());
  NarrowWork(inputs, outputs, weights, IntAttribute(attributes, "rounds") != 0, work);
}

// The floats [columns, depth] that BlockMatMul multiplies by.
Term WeightsOfBlocks(const Call& call) {
  const BlockFormat& format = FormatOf(call.attributes);
  if (format.has_scales())
    return Apply("DequantizeBlocks", {call[1]}, {{"format", std::string(format.name)}});
  const bool is_signed = format.name.starts_with("INT");
  const auto unpacked = [&](const Term& bytes) {
    const Attributes how = {{"bits", format.bits}, {"signed", is_signed ? 1 : 0}};
    return (format.bits == 8 ? bytes : Apply("UnpackBits", {bytes}, how)).Cast(DType::kFloat32);
  };
  const int64_t columns = call[2].Size(0);
  const int64_t blocks = call[2].Size(1);
  Term codes = unpacked(call[1]);
  if (format.columns > 1) {
    codes = codes.Reshape({call[1].Size(0), blocks, call[1].Size(2), format.columns})
                .Transpose({0, 3, 1, 2})
                .Reshape({columns, blocks, call[1].Size(2)});
  }
  Term zeros = codes.Like(1 << (format.bits - 1));
  if (is_signed) codes = codes + zeros;  // Zero points count from the least code.
  if (call.Has(3))
    zeros = (IsFloat(call[3].dtype()) ? call[3] : unpacked(call[3]).Slice(1, 0, blocks)).Before(1);
  return ((codes - zeros) * call[2].Widened().Before(1)).Reshape({columns, call[0].Size(-1)});
}

// Only by the rows, as if they had not been rounded.
Gradients BlockMatMulGradient(const Backward& call) {
  if (std::ranges::count(call.wanted, true) > (call.wanted[0] ? 1 : 0)) return {};
  return {Apply("MatMul", {call.dy(), WeightsOfBlocks(call)})};
}

// From blocks [..., blocks, bytes] to floats [..., weights].
Signature InferDequantizeBlocks(const Types& inputs, Attributes& attributes) {
  const int64_t weights = CheckScaledBlocks(attributes, inputs[0]);
  Signature signature =
      AlongAxes(inputs[0], {std::ssize(inputs[0].shape) - 1}, Factor::Kind::kWhole);
  TensorType& output = signature.outputs[0];
  output = F32({output.shape.begin(), output.shape.end() - 1});
  output.shape.back() *= weights;
  signature.rule.outputs[0].pop_back();
  return signature;
}

// Each byte becomes the integers of 2 or 4 bits that it holds, the lowest first.
Signature InferUnpackBits(const Types& inputs, Attributes& attributes) {
  const int64_t bits = IntAttribute(attributes, "bits");
  if (inputs[0].dtype != DType::kUInt8 || inputs[0].shape.empty() || (bits != 2 && bits != 4))
    throw InputError("it takes 2 or 4 bits from rows of uint8, not {} from {}", bits,
                     ToString(inputs[0]));
  Signature signature = AlongAxes(inputs[0], {}, Factor::Kind::kParallel);
  signature.outputs[0].shape.back() *= 8 / bits;
  if (IntAttribute(attributes, "signed", 0) != 0) signature.outputs[0].dtype = DType::kInt8;
  return signature;
}

OpDef QuantizedProduct(std::string_view name, decltype(OpDef::infer) infer,
                       decltype(OpDef::work) work, decltype(OpDef::packing) packing,
                       Example example) {
  return {.name = name,
          .domain = "partita",
          .min_inputs = 4,
          .max_inputs = 6,
          .infer = infer,
          .work = work,
          .tiling = Tiling::kProduct,
          .packing = packing,
          .example = std::move(example)};
}

}  // namespace

const BlockFormat& FormatOf(const Attributes& attributes) {
  const std::string name = TextAttribute(attributes, "format");
  if (const BlockFormat* format = FindBlockFormat(name)) return *format;
  std::vector<std::string_view> names;
  for (const BlockFormat& format : kBlockFormats) names.push_back(format.name);
  throw InputError("its format is one of {}, not \"{}\"", fmt::join(names, ", "), name);
}

int64_t CheckScaledBlocks(const Attributes& attributes, const TensorType& blocks) {
  const BlockFormat& format = FormatOf(attributes);
  if (!format.has_scales()) throw InputError("{} does not hold its own scales", format.name);
  return CheckBlocks(format, blocks);
}

std::vector<OpDef> NarrowOps() {
  OpDef conv =
      QuantizedProduct("QuantizedConv", InferQuantizedConv, QuantizedConvWork,
                       [](size_t input, const Types& /*shards*/, const Attributes& /*attributes*/) {
                         return input == 1 ? kByteFilters : "";
                       },
                       {{U8({2, 6, 9, 7}), I8({4, 6, 3, 2}), U8({}), I8({4})},
                        {{"pads", Shape{1, 0, 1, 1}}, {"strides", Shape{2, 1}}}});
  conv.attributes = {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"};
  return {
      conv,
      QuantizedProduct("QuantizedMatMul", InferQuantizedMatMul, QuantizedMatMulWork,
                       [](size_t input, const Types& shards, const Attributes& /*attributes*/) {
                         return input == 1 && shards[1].shape.size() == 2 ? kByteStrips : "";
                       },
                       {{U8({6, 5}), I8({5, 4}), U8({}), I8({4})}}),
      {.name = "BlockMatMul",
       .domain = "partita",
       .min_inputs = 2,
       .max_inputs = 4,
       .attributes = {"format", "rounds"},
       .infer = InferBlockMatMul,
       .gradient = BlockMatMulGradient,
       .work = BlockMatMulWork,
       .tiling = Tiling::kProduct,
       .packing =
           [](size_t input, const Types& /*shards*/, const Attributes& attributes) {
             return input == 0 ? "" : input == 1 ? FormatOf(attributes).name : kScaleStrips;
           },
       .takes_half = true,
       .example = {{F32({6, 48}), U8({5, 3, 4}), F32({5, 3}), U8({5, 1})}, {{"format", "UINT2"}}}},
      {.name = "DequantizeBlocks",
       .domain = "partita",
       .attributes = {"format"},
       .infer = InferDequantizeBlocks,
       .ops_per_element = 8,
       .example = {{U8({5, 3, 18})}, {{"format", "Q4_0"}}}},
      {.name = "UnpackBits",
       .domain = "partita",
       .attributes = {"bits", "signed"},
       .infer = InferUnpackBits,
       .example = {{U8({6, 5})}, {{"bits", 4}}}}};
}

}  // namespace partita
