// Operators whose every output element depends on the input elements at its position.
#include "graph/error.h"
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
  if (IntAttribute(attributes, "to") == 0) throw InputError("it casts to no type");
  return Broadcast(inputs, DTypeAttribute(attributes, "to", inputs[0].dtype));
}

Signature InferWhere(const Types& inputs, Attributes& /*attributes*/) {
  CommonDType({inputs[0]}, IsBool);
  return Broadcast(inputs, CommonDType({inputs[1], inputs[2]}));
}

Signature InferBitShift(const Types& inputs, Attributes& attributes) {
  if (!attributes.contains("direction")) throw InputError("it needs \"direction\"");
  ChoiceAttribute(attributes, "direction", {"LEFT", "RIGHT"});
  return InferSameDType<IsInteger>(inputs, attributes);
}

Signature InferPow(const Types& inputs, Attributes& /*attributes*/) {
  for (const TensorType& input : inputs) CommonDType({input}, IsNumber);
  return Broadcast(inputs, inputs[0].dtype);
}

// The exponent's type may differ from the base's. The power is taken in a type that holds both.
Terms ExpandPow(const Call& call) {
  const bool whole = IsInteger(call[0].dtype()) && IsInteger(call[1].dtype());
  const DType working = whole ? DType::kInt64 : DType::kFloat64;
  return {Binary("Pow", call[0].Cast(working), call[1].Cast(working)).Cast(call[0].dtype())};
}

Terms Fold(std::string_view op, const Call& call) {
  Term result = call[0];
  for (size_t i = 1; i < call.inputs.size(); ++i) result = Binary(op, result, call[i]);
  return {result};
}

OpDef Variadic(OpDef op, decltype(OpDef::expand) expand) {
  op.min_inputs = 1;
  op.max_inputs = kAnyNumber;
  op.expand = expand;
  op.has_kernel = [](const Types& inputs, const Attributes& /*attributes*/) {
    return inputs.size() == 2;
  };
  return op;
}

OpDef Elementwise(std::string_view name, decltype(OpDef::infer) infer, Types example,
                  double ops_per_element = 1) {
  return {.name = name,
          .min_inputs = example.size(),
          .max_inputs = example.size(),
          .infer = infer,
          .ops_per_element = ops_per_element,
          .in_place = true,
          .tiling = Tiling::kPointwise,
          .example = {std::move(example)}};
}

std::vector<OpDef> BitAndTruthOps() {
  const Types two = {F32({6, 5}), F32({5})};
  const Types bits = {{DType::kInt16, {6, 5}}};
  const Types two_bits = {bits[0], {DType::kInt16, {5}}};
  const Types truths = {{DType::kBool, {6, 5}}, {DType::kBool, {5}}};

  OpDef shift = Elementwise("BitShift", InferBitShift, two_bits);
  shift.attributes = {"direction"};
  shift.example.attributes = {{"direction", "RIGHT"}};

  return {Elementwise("BitwiseNot", InferSameDType<IsInteger>, bits),
          Elementwise("BitwiseAnd", InferSameDType<IsInteger>, two_bits),
          Elementwise("BitwiseOr", InferSameDType<IsInteger>, two_bits),
          Elementwise("BitwiseXor", InferSameDType<IsInteger>, two_bits),
          Own(Elementwise("PopulationCount", InferPopulationCount, bits, 4)),
          Elementwise("Equal", InferComparison<IsAny>, two),
          Elementwise("Less", InferComparison<IsNumber>, two),
          Elementwise("LessOrEqual", InferComparison<IsNumber>, two),
          Elementwise("Greater", InferComparison<IsNumber>, two),
          Elementwise("GreaterOrEqual", InferComparison<IsNumber>, two),
          Elementwise("Not", InferSameDType<IsBool>, {truths[0]}),
          Elementwise("And", InferSameDType<IsBool>, truths),
          Elementwise("Or", InferSameDType<IsBool>, truths),
          Elementwise("Xor", InferSameDType<IsBool>, truths),
          shift};
}

}  // namespace

std::vector<OpDef> ElementwiseOps() {
  const Types one = {F32({6, 5})};
  const Types two = {F32({6, 5}), F32({5})};

  OpDef cast = Elementwise("Cast", InferCast, one);
  cast.attributes = {"to", "saturate", "round_mode"};  // The last two concern 8-bit floats only.
  cast.takes_half = true;
  cast.example.attributes = {{"to", static_cast<int64_t>(DType::kInt32)}};

  OpDef pow = Elementwise("Pow", InferPow, two, 4);
  pow.expand = ExpandPow;
  pow.has_kernel = [](const Types& inputs, const Attributes& /*attributes*/) {
    return inputs[0].dtype == inputs[1].dtype;
  };

  OpDef where = Elementwise("Where", InferWhere, {{DType::kBool, {6, 5}}, two[0], two[1]});
  where.takes_half = true;

  OpDef mod = Elementwise("Mod", InferSameDType<IsNumber>, two, 40);
  mod.attributes = {"fmod"};

  std::vector<OpDef> ops = {
      Elementwise("Add", InferSameDType<IsNumber>, two),
      Elementwise("Sub", InferSameDType<IsNumber>, two),
      Elementwise("Mul", InferSameDType<IsNumber>, two),
      Elementwise("Div", InferSameDType<IsNumber>, two, 4),
      Elementwise("Relu", InferSameDType<IsNumber>, one),
      Elementwise("Sqrt", InferSameDType<IsFloat>, one, 4),
      Elementwise("Exp", InferSameDType<IsFloat>, one, 20),
      Elementwise("Erf", InferSameDType<IsFloat>, one, 20),
      Own(Elementwise("Erfc", InferSameDType<IsFloat>, one, 35)),
      Elementwise("Neg", InferSameDType<IsNumber>, one),
      Elementwise("Abs", InferSameDType<IsNumber>, one),
      Own(Elementwise("FloorDiv", InferSameDType<IsNumber>, two, 40)),
      Own(Elementwise("FloorMod", InferSameDType<IsNumber>, two, 40)),
      Elementwise("Sign", InferSameDType<IsNumber>, one),
      Elementwise("Tanh", InferSameDType<IsFloat>, one, 30),
      Elementwise("Sigmoid", InferSameDType<IsFloat>, one, 25),
      Variadic(Elementwise("Max", InferSameDType<IsNumber>, two),
               [](const Call& call) { return Fold("Max", call); }),
      Variadic(Elementwise("Min", InferSameDType<IsNumber>, two),
               [](const Call& call) { return Fold("Min", call); }),
      Variadic(Composed("Sum", nullptr, {two}), [](const Call& call) { return Fold("Add", call); }),
      Variadic(Composed("Mean", nullptr, {two}),
               [](const Call& call) {
                 return Terms{Fold("Add", call)[0] / static_cast<double>(call.inputs.size())};
               }),
      cast,
      pow,
      where,
      mod};
  std::ranges::move(BitAndTruthOps(), std::back_inserter(ops));
  for (const std::string_view name : {"Floor", "Ceil", "Round"}) {
    ops.push_back(Elementwise(name, InferSameDType<IsFloat>, one));
  }
  for (const std::string_view name : {"Log", "Log1p", "Expm1", "Sin", "Cos", "Tan", "Asin", "Acos",
                                      "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"}) {
    ops.push_back(Elementwise(name, InferSameDType<IsFloat>, one, 100));
  }
  return ops;
}

}  // namespace partita
