// Operators whose elements follow from their positions: constants, ranges and random numbers. A
// rank makes its own shard, which has the same values under every cut.
#include <algorithm>
#include <cmath>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// Shapes are static, so this is a constant, and the arithmetic on it folds away.
Terms ExpandShape(const Call& call) {
  const Term& x = call[0];
  const auto bound = [&](std::string_view name, int64_t fallback) {
    const int64_t index = call.Int(name, fallback);
    return x.shape().begin() +
           std::clamp<int64_t>(index < 0 ? index + x.dims() : index, 0, x.dims());
  };
  const Shape sizes(bound("start", 0), std::max(bound("start", 0), bound("end", x.dims())));
  return {Constant(call.body, DType::kInt64, {std::ssize(sizes)}, sizes)};
}

Terms ExpandSize(const Call& call) {
  return {Constant(call.body, DType::kInt64, {}, NumElements(call[0].shape()))};
}

Terms ExpandConstantOfShape(const Call& call) {
  const auto value = call.attributes.find("value");
  const DType dtype = DTypeAttribute(call.attributes, "value_dtype", DType::kFloat32);
  return {
      Constant(call.body, dtype, {}, value == call.attributes.end() ? Attribute(0) : value->second)
          .Expand(call.Ints("shape"))};
}

Signature Generated(const TensorType& type) {
  CheckShape(type.shape);
  Signature signature = AlongAxes(type, {}, Factor::Kind::kParallel);
  signature.rule.inputs.clear();
  return signature;
}

Signature InferRange(const Types& /*inputs*/, Attributes& attributes) {
  const DType dtype = DTypeAttribute(attributes, "start_dtype", DType::kInt64);
  const auto number = [&](std::string_view name) -> long double {
    if (IsFloat(dtype)) return FloatAttribute(attributes, name);
    return static_cast<long double>(IntAttribute(attributes, name));
  };
  // The quotient is rounded to a double, as in NumPy. A long double holds every int64.
  const double count =
      std::ceil(static_cast<double>((number("limit") - number("start")) / number("delta")));
  if (!IsNumber(dtype) || !std::isfinite(count) || count > kMaxElements) {
    throw InputError("it cannot count from {} to {} in steps of {}", number("start"),
                     number("limit"), number("delta"));
  }
  return Generated({dtype, {static_cast<int64_t>(std::max(count, 0.0))}});
}

Signature InferRandom(const Types& /*inputs*/, Attributes& attributes) {
  const TensorType type = {DTypeAttribute(attributes, "dtype", DType::kFloat32),
                           IntsAttribute(attributes, "shape")};
  CommonDType({type}, IsFloat);
  return Generated(type);
}

// The number in [0, 1) at place input 1 of the stream of random numbers that input 0 names.
Signature InferUniformAt(const Types& inputs, Attributes& /*attributes*/) {
  CommonDType(inputs, [](DType dtype) { return dtype == DType::kInt64; });
  return Broadcast(inputs, DType::kFloat64);
}

Signature InferLike(const Types& inputs, Attributes& attributes) {
  return Broadcast(inputs, DTypeAttribute(attributes, "dtype", inputs[0].dtype));
}

Terms RandomLike(std::string_view op, const Call& call) {
  Attributes attributes = call.attributes;
  attributes["shape"] = call[0].shape();
  attributes["dtype"] = static_cast<int64_t>(DTypeAttribute(attributes, "dtype", call[0].dtype()));
  return ApplyAll(call.body, op, {}, attributes);
}

Terms ExpandEyeLike(const Call& call) {
  const Term& x = call[0];
  if (x.dims() != 2) throw InputError("it takes a matrix, not {}", ToString(x.shape()));
  const Term diagonal = x.Positions(0) + static_cast<double>(std::clamp(
                                             call.Int("k", 0), -kMaxElements, kMaxElements));
  return {
      Equal(diagonal, x.Positions(1)).Cast(DTypeAttribute(call.attributes, "dtype", x.dtype()))};
}

// In [0, 1), one for each element of the first input.
Term Draws(const Call& call) {
  Attributes attributes = {{"shape", call[0].shape()}};
  if (const auto seed = call.attributes.find("seed"); seed != call.attributes.end())
    attributes.insert(*seed);
  return ApplyAll(call.body, "RandomUniform", {}, attributes).front();
}

Terms ExpandBernoulli(const Call& call) {
  const DType dtype = DTypeAttribute(call.attributes, "dtype", call[0].dtype());
  return {Less(Draws(call), call[0].Cast(DType::kFloat32)).Cast(dtype)};
}

// Before opset 10, the mask has the input's type.
void UpgradeDropout(int64_t opset, Attributes& attributes) {
  if (opset < 10) attributes["numeric_mask"] = 1;
}

Terms ExpandDropout(const Call& call) {
  const Term& x = call[0];
  const double ratio = call.Flag("training_mode") ? call.Float("ratio", 0.5) : 0;
  if (!(ratio >= 0 && ratio < 1))
    throw InputError("the ratio must be from 0 to below 1, not {}", ratio);
  const DType of_mask = call.Flag("numeric_mask") ? x.dtype() : DType::kBool;
  if (ratio == 0) return {x, Constant(call.body, of_mask, {}, 1).Expand(x.shape())};
  const Term kept = Binary("GreaterOrEqual", Draws(call), ratio);
  return {Where(kept, x * (1 / (1 - ratio)), 0.0), kept};
}

// Only the input's type counts, but a pin on it says how the output is cut.
OpDef Like(std::string_view name, decltype(OpDef::expand) expand,
           std::vector<std::string_view> attributes) {
  return {.name = name,
          .attributes = std::move(attributes),
          .infer = InferLike,
          .expand = expand,
          .has_kernel = NoKernel,
          .takes_half = true,
          .value_inputs = 0,
          .example = {{F32({6, 5})}}};
}

OpDef Random(std::string_view name, std::vector<std::string_view> attributes) {
  attributes.emplace_back("shape");
  return {.name = name,
          .min_inputs = 0,
          .max_inputs = 0,
          .attributes = std::move(attributes),
          .infer = InferRandom,
          .ops_per_element = 100,
          .draws = true,
          .example = {{}, {{"shape", Shape{6, 5}}}}};
}

}  // namespace

std::vector<OpDef> GenerateOps() {
  const Example one = {{F32({6, 5})}};
  const std::vector<std::string_view> uniform = {"dtype", "seed", "low", "high"};
  const std::vector<std::string_view> normal = {"dtype", "seed", "mean", "scale"};
  return {
      {.name = "Shape",
       .attributes = {"start", "end"},
       .expand = ExpandShape,
       .takes_half = true,
       .example = one},
      {.name = "Size", .expand = ExpandSize, .takes_half = true, .example = one},
      {.name = "ConstantOfShape",
       .min_inputs = 0,
       .max_inputs = 0,
       .settings = {"shape"},
       .attributes = {"value", "value_dtype"},
       .expand = ExpandConstantOfShape,
       .example = {{}, {{"shape", Shape{6, 5}}, {"value", 2}}}},
      {.name = "Range",
       .min_inputs = 0,
       .max_inputs = 0,
       .settings = {"start", "limit", "delta"},
       .attributes = {"start_dtype", "stash_type"},
       .infer = InferRange,
       .ops_per_element = 10,
       .example = {{}, {{"start", 3}, {"limit", 21}, {"delta", 3}}}},
      Own(Elementwise("UniformAt", InferUniformAt, {I64({5}), I64({6, 5})}, 15)),
      Random("RandomUniform", uniform),
      Random("RandomNormal", normal),
      Like(
          "RandomUniformLike", [](const Call& call) { return RandomLike("RandomUniform", call); },
          uniform),
      Like(
          "RandomNormalLike", [](const Call& call) { return RandomLike("RandomNormal", call); },
          normal),
      Like("EyeLike", ExpandEyeLike, {"dtype", "k"}),
      {.name = "Bernoulli",
       .attributes = {"dtype", "seed"},
       .expand = ExpandBernoulli,
       .takes_half = true,
       .example = one},
      {.name = "Dropout",
       .settings = {"ratio", "training_mode"},
       .attributes = {"seed", "numeric_mask", "num_outputs"},
       .expand = ExpandDropout,
       .upgrade = UpgradeDropout,
       .oldest_opset = 7,
       .example = {one.inputs, {{"training_mode", 1}}}},
  };
}

}  // namespace partita
