// Operators whose every output element depends on the input elements at its position.
#include <numbers>
#include "graph/ops/families.h"
#include "tensor/error.h"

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

bool IsAny(DType /*dtype*/) { return true; }

Signature InferPopulationCount(const Types& inputs, Attributes& /*attributes*/) {
  CommonDType(inputs, IsInteger);
  return Broadcast(inputs, DType::kUInt8);
}

Signature InferCast(const Types& inputs, Attributes& attributes) {
  if (IntAttribute(attributes, "to") == 0) throw InputError("it casts to no type");
  return Broadcast(inputs, DTypeAttribute(attributes, "to", inputs[0].dtype));
}

bool IsCastOfReals(const Types& inputs, const Attributes& attributes) {
  return IsReal(inputs[0].dtype) && IsReal(DTypeAttribute(attributes, "to", inputs[0].dtype));
}

// A cast to real numbers takes the real part.
Terms ExpandComplexCast(const Call& call) {
  const Term& x = call[0];
  const DType to = DTypeAttribute(call.attributes, "to", x.dtype());
  if (to == x.dtype()) return {x};
  if (IsBool(to)) return {Binary("NotEqual", x, 0.0)};
  const Term real = x.Real().Cast(PartOf(to));
  if (IsReal(to)) return {real};
  return {Binary("Complex", real, IsReal(x.dtype()) ? real.Like(0) : x.Imag().Cast(real.dtype()))};
}

Signature InferAbs(const Types& inputs, Attributes& /*attributes*/) {
  return Broadcast(inputs, PartOf(CommonDType(inputs, IsNumberOrComplex)));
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
  for (const TensorType& input : inputs) CommonDType({input}, IsNumberOrComplex);
  if (IsComplex(inputs[0].dtype) || IsComplex(inputs[1].dtype)) CommonDType(inputs);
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

// A function of one number, whose derivative `Slope` gives from its input and its result.
template <auto Slope, bool (*Allowed)(DType) = IsInexact>
OpDef Function(std::string_view name, double ops_per_element = 30) {
  return WithGradient(
      Elementwise(name, InferSameDType<Allowed>, {F32({6, 5})}, ops_per_element),
      [](const Backward& call) { return Gradients{call.dy() * Slope(call[0], call.y())}; });
}

Term Bell(const Term& x, double sign) {
  return (x * x).Map("Neg").Map("Exp") * (sign * 2 * std::numbers::inv_sqrtpi);
}

// Of atan2(y, x). Both are first divided by the larger, so that their squares cannot overflow. At
// infinity the gradient is 0, and so it is at the origin, where the angle jumps.
Gradients Atan2Gradient(const Backward& call) {
  const Term larger = Nonzero(Max(call[0].Map("Abs"), call[1].Map("Abs")));
  const Term infinite = larger.Map("IsInf");
  const Term y = Where(infinite, 0.0, call[0] / larger);
  const Term x = Where(infinite, 0.0, call[1] / larger);
  const Term share = call.dy() / Nonzero(y * y + x * x);
  return {share * x / larger, (share * y / larger).Map("Neg")};
}

Gradients HypotGradient(const Backward& call) {
  const Term share = call.dy() / Nonzero(call.y());
  return {share * call[0], share * call[1]};
}

Gradients CopySignGradient(const Backward& call) {
  return {Where(Equal(call[0], call.y()), call.dy(), call.dy().Map("Neg"))};
}

OpDef OfTwoFloats(std::string_view name, decltype(OpDef::gradient) gradient,
                  double ops_per_element) {
  return Own(WithGradient(
      Elementwise(name, InferSameDType<IsFloat>, {F32({6, 5}), F32({5})}, ops_per_element),
      gradient));
}

std::vector<OpDef> FunctionOps() {
  using T = const Term&;
  return {Function<[](T, T y) { return 0.5 / y; }>("Sqrt", 4),
          Function<[](T, T y) { return y; }>("Exp", 20),
          Function<[](T x, T) { return Bell(x, 1); }, IsFloat>("Erf", 20),
          Own(Function<[](T x, T) { return Bell(x, -1); }, IsFloat>("Erfc", 35)),
          Function<[](T, T y) { return 1.0 - y * y; }>("Tanh", 30),
          Function<[](T, T y) { return (1.0 - y) * y; }, IsFloat>("Sigmoid", 25),
          Function<[](T x, T) { return 1.0 / x; }>("Log"),
          Own(Function<[](T x, T) { return std::numbers::log2e / x; }>("Log2")),
          Own(Function<[](T x, T) { return std::numbers::log10e / x; }>("Log10")),
          Function<[](T x, T) { return 1.0 / (x + 1.0); }>("Log1p"),
          Function<[](T x, T) { return x.Map("Exp"); }>("Expm1"),
          Function<[](T x, T) { return x.Map("Cos"); }>("Sin"),
          Function<[](T x, T) { return x.Map("Sin").Map("Neg"); }>("Cos"),
          Function<[](T, T y) { return y * y + 1.0; }>("Tan"),
          Function<[](T x, T) { return 1.0 / (1.0 - x * x).Map("Sqrt"); }>("Asin"),
          Function<[](T x, T) { return -1.0 / (1.0 - x * x).Map("Sqrt"); }>("Acos"),
          Function<[](T x, T) { return 1.0 / (x * x + 1.0); }>("Atan"),
          OfTwoFloats("Atan2", Atan2Gradient, 40),
          OfTwoFloats("Hypot", HypotGradient, 20),
          OfTwoFloats("CopySign", CopySignGradient, 1),
          OfTwoFloats("NextAfter", Passed, 100),
          Own(Elementwise("IsFinite", InferComparison<IsAny>, {F32({6, 5})})),
          Function<[](T x, T) { return x.Map("Cosh"); }>("Sinh"),
          Function<[](T x, T) { return x.Map("Sinh"); }>("Cosh"),
          Function<[](T, T y) { return 1.0 / y.Map("Cosh"); }>("Asinh"),
          Function<[](T, T y) { return 1.0 / y.Map("Sinh"); }>("Acosh"),
          Function<[](T x, T) { return 1.0 / (1.0 - x * x); }>("Atanh")};
}

Gradients AddGradient(const Backward& call) { return {call.dy(), call.dy()}; }

Gradients SubGradient(const Backward& call) {
  return {call.dy(), call.dy().SumTo(call[1].shape()).Map("Neg")};
}

Gradients MulGradient(const Backward& call) { return {call.dy() * call[1], call.dy() * call[0]}; }

Gradients DivGradient(const Backward& call) {
  const Term share = call.dy() / call[1];
  return {share, (share * call.y()).SumTo(call[1].shape()).Map("Neg")};
}

Gradients RemainderGradient(const Backward& call) {
  return {call.dy(), call.dy() * ((call.y() - call[0]) / call[1]).Map("Round")};
}

// At a base of 0, the limits: x^0 is flat in x, and 0^p in p.
Gradients PowGradient(const Backward& call) {
  const Term& x = call[0];
  const Term& p = call[1];
  if (x.dtype() != p.dtype()) return {};
  return {call.dy() * Binary("Pow", x, Nonzero(p) - 1.0) * p,
          call.dy() * call.y() * Nonzero(x).Map("Log")};
}

Gradients Chosen(const Term& first, const Term& dy) {
  return {Where(first, dy, 0.0), Where(first, 0.0, dy)};
}

// A tie goes to the first, so that Clip passes the gradient at its bounds.
Gradients ExtremeGradient(const Backward& call) {
  return call.inputs.size() == 2 ? Chosen(Equal(call[0], call.y()), call.dy()) : Gradients();
}

Gradients WhereGradient(const Backward& call) {
  Gradients gradients = Chosen(call[0], call.dy());
  gradients.emplace(gradients.begin());
  return gradients;
}

Gradients ReluGradient(const Backward& call) {
  return {Where(Less(0.0, call.y()), call.dy(), 0.0)};
}

Gradients NegGradient(const Backward& call) { return {call.dy().Map("Neg")}; }

Gradients AbsGradient(const Backward& call) {
  const Term& x = call[0];
  if (IsReal(x.dtype())) return {call.dy() * x.Map("Sign")};
  return {(call.dy() / Nonzero(call.y())).Cast(x.dtype()) * x.Conj()};
}

Gradients CastGradient(const Backward& call) { return {call.dy().Cast(call[0].dtype())}; }

template <bool (*Allowed)(DType) = IsNumber>
OpDef Arithmetic(std::string_view name, size_t inputs, decltype(OpDef::gradient) gradient,
                 double ops_per_element = 1) {
  Types example = {F32({6, 5}), F32({5})};
  example.resize(inputs);
  return WithGradient(Elementwise(name, InferSameDType<Allowed>, example, ops_per_element),
                      gradient);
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
  cast.expand = ExpandComplexCast;
  cast.has_kernel = IsCastOfReals;
  cast.example.attributes = {{"to", static_cast<int64_t>(DType::kInt32)}};

  OpDef pow = Elementwise("Pow", InferPow, two, 4);
  pow.expand = ExpandPow;
  pow.has_kernel = [](const Types& inputs, const Attributes& /*attributes*/) {
    return inputs[0].dtype == inputs[1].dtype;
  };

  OpDef where = Elementwise("Where", InferWhere, {{DType::kBool, {6, 5}}, two[0], two[1]});
  where.takes_half = true;

  OpDef mod = Arithmetic("Mod", 2, RemainderGradient, 40);
  mod.attributes = {"fmod"};
  std::vector<OpDef> ops = {
      Arithmetic<IsNumberOrComplex>("Add", 2, AddGradient),
      Arithmetic<IsNumberOrComplex>("Sub", 2, SubGradient),
      Arithmetic<IsNumberOrComplex>("Mul", 2, MulGradient),
      Arithmetic<IsNumberOrComplex>("Div", 2, DivGradient, 4),
      Arithmetic("Relu", 1, ReluGradient),
      Arithmetic<IsNumberOrComplex>("Neg", 1, NegGradient),
      WithGradient(Elementwise("Abs", InferAbs, one), AbsGradient),
      Own(Arithmetic("FloorDiv", 2, Flat, 40)),
      Own(Arithmetic("FloorMod", 2, RemainderGradient, 40)),
      Arithmetic("Sign", 1, Flat),
      Variadic(Arithmetic("Max", 2, ExtremeGradient),
               [](const Call& call) { return Fold("Max", call); }),
      Variadic(Arithmetic("Min", 2, ExtremeGradient),
               [](const Call& call) { return Fold("Min", call); }),
      Variadic(Composed("Sum", nullptr, {two}), [](const Call& call) { return Fold("Add", call); }),
      Variadic(Composed("Mean", nullptr, {two}),
               [](const Call& call) {
                 return Terms{Fold("Add", call)[0] / static_cast<double>(call.inputs.size())};
               }),
      WithGradient(cast, CastGradient),
      WithGradient(pow, PowGradient),
      WithGradient(where, WhereGradient),
      mod};
  std::ranges::move(FunctionOps(), std::back_inserter(ops));
  std::ranges::move(BitAndTruthOps(), std::back_inserter(ops));
  for (const std::string_view name : {"Floor", "Ceil", "Round"}) {
    ops.push_back(WithGradient(Elementwise(name, InferSameDType<IsFloat>, one), Flat));
  }
  return ops;
}

}  // namespace partita
