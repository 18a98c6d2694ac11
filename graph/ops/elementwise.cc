// Operators whose every output element depends on the input elements at its position.
#include "graph/error.h"
#include "graph/graph.h"
#include "graph/ops/families.h"

namespace partita {
namespace {

template <bool (*Allowed)(DType)>
Signature InferSameDType(const Types& inputs, Attributes& /*attributes*/) {
  return Broadcast(inputs, CommonDType(inputs, Allowed));
}

template <bool (*Allowed)(DType)>
Signature InferComparison(const Types& inputs, Attributes& /*attributes*/) {
  CommonDType(inputs, Allowed);
  return Broadcast(inputs, DType::kBool);
}

bool IsBool(DType dtype) { return dtype == DType::kBool; }
bool IsAny(DType /*dtype*/) { return true; }

Signature InferPopulationCount(const Types& inputs, Attributes& /*attributes*/) {
  CommonDType(inputs, IsInteger);
  return Broadcast(inputs, DType::kUInt8);
}

Signature InferCast(const Types& inputs, Attributes& attributes) {
  const int64_t to = IntAttribute(attributes, "to");
  const std::optional<DType> dtype = DTypeFromNumber(to);
  if (!dtype) throw InputError("it casts to ONNX type {}, which Partita does not have", to);
  return Broadcast(inputs, *dtype);
}

Signature InferPow(const Types& inputs, Attributes& /*attributes*/) {
  for (const TensorType& input : inputs) CommonDType({input}, IsNumber);
  return Broadcast(inputs, inputs[0].dtype);
}

// The exponent's type may differ from the base's. The power is taken in a type that holds both.
std::vector<ValueId> ExpandPow(Graph& body, const std::vector<ValueId>& inputs,
                               const Attributes& /*attributes*/) {
  const auto cast = [&](const std::string& name, ValueId value, DType to) {
    if (body.type(value).dtype == to) return value;
    return body.Apply("Cast", name, {value}, {{"to", static_cast<int64_t>(to)}});
  };
  const DType result = body.type(inputs[0]).dtype;
  const bool whole = IsInteger(result) && IsInteger(body.type(inputs[1]).dtype);
  const DType working = whole ? DType::kInt64 : DType::kFloat64;
  const ValueId power = body.Apply(
      "Pow", "pow", {cast("base", inputs[0], working), cast("exponent", inputs[1], working)});
  return {cast("result", power, result)};
}

OpDef Elementwise(std::string_view name, decltype(OpDef::infer) infer, Types example,
                  double ops_per_element = 1) {
  return {.name = name,
          .min_inputs = example.size(),
          .max_inputs = example.size(),
          .infer = infer,
          .ops_per_element = ops_per_element,
          .in_place = true,
          .example = {std::move(example)}};
}

}  // namespace

std::vector<OpDef> ElementwiseOps() {
  const Types one = {F32({6, 5})};
  const Types two = {F32({6, 5}), F32({5})};
  const Types bits = {{DType::kInt16, {6, 5}}};
  const Types two_bits = {bits[0], {DType::kInt16, {5}}};
  const Types truths = {{DType::kBool, {6, 5}}, {DType::kBool, {5}}};
  const auto own = [](OpDef op) {
    op.domain = "partita";
    return op;
  };

  OpDef cast = Elementwise("Cast", InferCast, one);
  cast.attributes = {"to", "saturate", "round_mode"};  // The last two concern 8-bit floats only.
  cast.example.attributes = {{"to", static_cast<int64_t>(DType::kInt32)}};

  OpDef pow = Elementwise("Pow", InferPow, two, 4);
  pow.expand = ExpandPow;
  pow.has_kernel = [](const Types& inputs, const Attributes& /*attributes*/) {
    return inputs[0].dtype == inputs[1].dtype;
  };

  return {Elementwise("Add", InferSameDType<IsNumber>, two),
          Elementwise("Sub", InferSameDType<IsNumber>, two),
          Elementwise("Mul", InferSameDType<IsNumber>, two),
          Elementwise("Div", InferSameDType<IsNumber>, two, 4),
          Elementwise("Relu", InferSameDType<IsNumber>, one),
          Elementwise("Sqrt", InferSameDType<IsFloat>, one, 4),
          Elementwise("Exp", InferSameDType<IsFloat>, one, 20),
          Elementwise("Erf", InferSameDType<IsFloat>, one, 20),
          Elementwise("BitwiseNot", InferSameDType<IsInteger>, bits),
          Elementwise("BitwiseAnd", InferSameDType<IsInteger>, two_bits),
          Elementwise("BitwiseOr", InferSameDType<IsInteger>, two_bits),
          Elementwise("BitwiseXor", InferSameDType<IsInteger>, two_bits),
          Elementwise("Neg", InferSameDType<IsNumber>, one),
          Elementwise("Abs", InferSameDType<IsNumber>, one),
          Elementwise("Equal", InferComparison<IsAny>, two),
          Elementwise("Less", InferComparison<IsNumber>, two),
          Elementwise("LessOrEqual", InferComparison<IsNumber>, two),
          Elementwise("Greater", InferComparison<IsNumber>, two),
          Elementwise("GreaterOrEqual", InferComparison<IsNumber>, two),
          Elementwise("Not", InferSameDType<IsBool>, {truths[0]}),
          Elementwise("And", InferSameDType<IsBool>, truths),
          Elementwise("Or", InferSameDType<IsBool>, truths),
          Elementwise("Xor", InferSameDType<IsBool>, truths),
          own(Elementwise("FloorDiv", InferSameDType<IsNumber>, two, 40)),
          own(Elementwise("FloorMod", InferSameDType<IsNumber>, two, 40)),
          own(Elementwise("PopulationCount", InferPopulationCount, bits, 4)),
          cast,
          pow};
}

}  // namespace partita
