// Operators that choose elements by index. In a gather, each rank of a cut table gives the elements
// that it has and zeros for the others, so an indexed dimension is a sum. In a scatter, each rank
// sees all updates along it and applies those that fall into its shard.
#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "graph/ops/families.h"
#include "graph/ops/index_gradients.h"
#include "tensor/error.h"

namespace partita {
namespace {

void CheckIndices(const TensorType& indices) {
  if (!IsInteger(indices.dtype))
    throw InputError("indices must be integers, not {}", Name(indices.dtype));
}

int64_t IndexedAxis(const Types& inputs, Attributes& attributes) {
  CheckIndices(inputs[1]);
  const auto axis = static_cast<int64_t>(
      NormalizeAxis(IntAttribute(attributes, "axis", 0), inputs[0].shape.size()));
  attributes["axis"] = axis;
  return axis;
}

Signature InferGather(const Types& inputs, Attributes& attributes) {
  const Shape& indices = inputs[1].shape;
  const int64_t axis = IndexedAxis(inputs, attributes);
  Signature signature = AlongAxes(inputs[0], {axis}, Factor::Kind::kReduced);
  FactorMap chosen;
  for (const int64_t size : indices) chosen.emplace_back(signature.rule.AddFactor(size));
  signature.rule.inputs.push_back(chosen);
  const bool wide = inputs[1].dtype == DType::kInt32 || inputs[1].dtype == DType::kInt64;
  if (wide && !indices.empty() &&
      std::max(NumElements(indices), inputs[0].shape[axis]) <= INT32_MAX)
    signature.rule.owned = {static_cast<size_t>(axis), chosen[0].value()};
  Shape& shape = signature.outputs[0].shape;
  FactorMap& map = signature.rule.outputs[0];
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  map.insert(map.erase(map.begin() + axis), chosen.begin(), chosen.end());
  return signature;
}

// The reverse of Gather: zeros with `size` rows along the axis, plus each slice of input 0 at the
// row that its index names. Unlike in a scatter, ranks with different indices give partial sums.
Signature InferSumAt(const Types& inputs, Attributes& attributes) {
  CommonDType({inputs[0]}, IsNumberOrComplex);
  const Shape& slices = inputs[0].shape;
  const int64_t after = IntAttribute(attributes, "axis", 0) + std::ssize(inputs[1].shape);
  if (after < std::ssize(inputs[1].shape) || after > std::ssize(slices))
    throw InputError("indices {} do not fit {}", ToString(inputs[1].shape), ToString(slices));
  TensorType table = {inputs[0].dtype, {slices.begin() + after, slices.end()}};
  table.shape.insert(table.shape.begin(), IntAttribute(attributes, "size"));
  table.shape.insert(table.shape.begin(), slices.begin(),
                     slices.begin() + after - std::ssize(inputs[1].shape));
  CheckShape(table.shape);
  Signature signature = InferGather({table, inputs[1]}, attributes);
  if (std::exchange(signature.outputs[0], table) != inputs[0])
    throw InputError("indices {} do not fit {}", ToString(inputs[1].shape), ToString(slices));
  ShardingRule& rule = signature.rule;
  std::swap(rule.inputs[0], rule.outputs[0]);
  for (size_t f = 0; f < rule.factors.size(); ++f)
    rule.factors[f].kind =
        f < table.shape.size() ? Factor::Kind::kParallel : Factor::Kind::kReduced;
  return signature;
}

// Off the axis, the indices may cover only the first part of the table.
int64_t ElementsAxis(const Types& inputs, Attributes& attributes) {
  const int64_t axis = IndexedAxis(inputs, attributes);
  const Shape& table = inputs[0].shape;
  Shape indices = inputs[1].shape;
  if (indices.size() == table.size()) indices[axis] = 0;
  if (std::ranges::equal(indices, table, std::less_equal())) return axis;
  throw InputError("indices {} do not fit {}", ToString(inputs[1].shape), ToString(table));
}

Signature InferGatherElements(const Types& inputs, Attributes& attributes) {
  const int64_t axis = ElementsAxis(inputs, attributes);
  const Shape& table = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  Signature signature = AlongAxes(inputs[0], {axis}, Factor::Kind::kReduced);
  ShardingRule& rule = signature.rule;
  for (int64_t d = 0; d < std::ssize(table); ++d) {
    if (d != axis) rule.SetReach(0, d, table[d], {indices[d]});
  }
  rule.outputs[0][axis] = rule.AddFactor(indices[axis]);
  rule.inputs.push_back(rule.outputs[0]);
  signature.outputs[0].shape = indices;
  return signature;
}

// The shape of the elements that GatherND reads or ScatterND writes.
Shape AddressedShape(const Types& inputs, int64_t batch) {
  CheckIndices(inputs[1]);
  const Shape& table = inputs[0].shape;
  const Shape& indices = inputs[1].shape;
  if (batch < 0 || batch >= std::ssize(indices) || batch + indices.back() > std::ssize(table) ||
      !std::equal(indices.begin(), indices.begin() + batch, table.begin())) {
    throw InputError("indices {} do not fit {}", ToString(indices), ToString(table));
  }
  Shape shape(indices.begin(), indices.end() - 1);
  shape.insert(shape.end(), table.begin() + batch + indices.back(), table.end());
  return shape;
}

Signature InferGatherNd(const Types& inputs, Attributes& attributes) {
  const int64_t batch = IntAttribute(attributes, "batch_dims", 0);
  const Shape shape = AddressedShape(inputs, batch);
  const Shape& indices = inputs[1].shape;
  Shape indexed = AllAxes(batch + indices.back());
  indexed.erase(indexed.begin(), indexed.begin() + batch);
  Signature signature = AlongAxes(inputs[0], indexed, Factor::Kind::kReduced);
  ShardingRule& rule = signature.rule;
  FactorMap map(rule.inputs[0].begin(), rule.inputs[0].begin() + batch);
  while (map.size() + 1 < indices.size()) map.emplace_back(rule.AddFactor(indices[map.size()]));
  rule.outputs[0] = map;
  rule.outputs[0].insert(rule.outputs[0].end(), rule.inputs[0].begin() + batch + indices.back(),
                         rule.inputs[0].end());
  map.emplace_back(rule.AddFactor(indices.back(), Factor::Kind::kWhole));
  rule.inputs.push_back(map);
  signature.outputs[0].shape = shape;
  return signature;
}

Signature ScatterSignature(const Types& inputs, const Attributes& attributes,
                           const Shape& updates) {
  ChoiceAttribute(attributes, "reduction", {"none", "add", "mul", "max", "min", "mean"});
  CommonDType({inputs[0], inputs[2]});
  if (inputs[2].shape != updates)
    throw InputError("updates must have the shape {}, not {}", ToString(updates),
                     ToString(inputs[2].shape));
  return AlongAxes(inputs[0], {}, Factor::Kind::kParallel);
}

Signature InferScatterElements(const Types& inputs, Attributes& attributes) {
  const int64_t axis = ElementsAxis(inputs, attributes);
  const Shape& indices = inputs[1].shape;
  Signature signature = ScatterSignature(inputs, attributes, indices);
  ShardingRule& rule = signature.rule;
  FactorMap map = rule.inputs[0];
  map[axis] = rule.AddFactor(indices[axis], Factor::Kind::kWhole);
  for (const size_t input : {1, 2}) {
    rule.inputs.push_back(map);
    for (int64_t d = 0; d < std::ssize(indices); ++d) {
      if (d != axis) rule.SetReach(input, d, indices[d], {inputs[0].shape[d]});
    }
  }
  return signature;
}

Signature InferScatterNd(const Types& inputs, Attributes& attributes) {
  Signature signature = ScatterSignature(inputs, attributes, AddressedShape(inputs, 0));
  ShardingRule& rule = signature.rule;
  FactorMap map;
  for (const int64_t size : inputs[1].shape)
    map.emplace_back(rule.AddFactor(size, Factor::Kind::kWhole));
  rule.inputs.push_back(map);
  map.pop_back();
  map.insert(map.end(), rule.inputs[0].begin() + inputs[1].shape.back(), rule.inputs[0].end());
  rule.inputs.push_back(map);
  return signature;
}

// The mean of each element and its updates. Integers round down.
Terms ScatterMean(std::string_view op, const Call& call) {
  const Term& x = call[0];
  const DType wide = IsFloat(x.dtype())            ? DType::kFloat64
                     : x.dtype() == DType::kUInt64 ? x.dtype()
                                                   : DType::kInt64;
  Attributes adding = call.attributes;
  adding["reduction"] = "add";
  const Term sums = Apply(op, {x.Cast(wide), call[1], call[2].Cast(wide)}, adding);
  const Term counts = Apply(
      op, {sums.Like(1).Expand(x.shape()), call[1], sums.Like(1).Expand(call[2].shape())}, adding);
  return {Binary(IsFloat(wide) ? "Div" : "FloorDiv", sums, counts).Cast(x.dtype())};
}

// The kernel would round 16-bit floats after each update.
bool ScatterHasKernel(const Types& inputs, const Attributes& attributes) {
  const std::string reduction = TextAttribute(attributes, "reduction", "");
  return reduction != "mean" &&
         !(IsHalf(inputs[0].dtype) && (reduction == "add" || reduction == "mul"));
}

Terms ExpandScatter(std::string_view op, const Call& call) {
  if (TextAttribute(call.attributes, "reduction") == "mean") return ScatterMean(op, call);
  const Terms wide = {call[0].Widened(), call[1], call[2].Widened()};
  return {Apply(op, wide, call.attributes).Cast(call[0].dtype())};
}

Terms ExpandTensorScatter(const Call& call) {
  const Term& cache = call[0];
  const Term& update = call[1];
  const int64_t axis = cache.Axis(call.Int("axis", -2));
  Shape fitting = cache.shape();
  if (update.dims() == cache.dims()) fitting[axis] = std::min(update.Size(axis), fitting[axis]);
  if (axis == 0 || update.shape() != fitting) {
    throw InputError("an update of {} does not fit along axis {} of {}", ToString(update.shape()),
                     axis, ToString(cache.shape()));
  }
  Term places = update.Positions(axis);
  if (call.Has(2)) places = places + call[2].Cast(DType::kInt64).Before(cache.dims() - 1);
  if (call.Choice("mode", {"linear", "circular"}) == "circular")
    places = Binary("Mod", places, static_cast<double>(cache.Size(axis)));
  return {
      Apply("ScatterElements", {cache, places.Expand(update.shape()), update}, {{"axis", axis}})};
}

// Before opset 11, a negative index is out of range.
void UpgradeOneHot(int64_t opset, Attributes& attributes) {
  if (opset < 11) attributes["from_back"] = 0;
}

Terms ExpandOneHot(const Call& call) {
  const double depth = std::trunc(call.Float("depth"));
  if (!(depth >= 0 && depth <= kMaxElements)) throw InputError("its depth is {}", depth);
  if (call[1].shape() != Shape{2})
    throw InputError("its values must be two, not {}", ToString(call[1].shape()));
  Term indices = call[0].Cast(DType::kInt64).Unsqueeze({call.Int("axis", -1)});
  if (call.Flag("from_back", true)) indices = Where(Less(indices, 0.0), indices + depth, indices);
  const Term classes = Iota(call.body, static_cast<int64_t>(depth))
                           .Before(indices.dims() - 1 - indices.Axis(call.Int("axis", -1)));
  return {Where(Equal(indices, classes), call[1].Slice(0, 1, 2), call[1].Slice(0, 0, 1))};
}

// Only the chosen elements of the table are read.
void GatherWork(const Types& inputs, const Types& outputs, const Attributes& /*attributes*/,
                Work& work) {
  work.vector_ops = static_cast<double>(NumElements(outputs[0].shape));
  work.lookups = static_cast<double>(NumElements(inputs[1].shape));
  work.table_bytes = work.bytes_read[0];
  work.bytes_read[0] = std::min(work.bytes_read[0], static_cast<double>(outputs[0].bytes()));
}

// The table is filled with zeros, and then each slice is added to its place.
void SumAtWork(const Types& inputs, const Types& outputs, const Attributes& /*attributes*/,
               Work& work) {
  work.lookups = static_cast<double>(NumElements(inputs[1].shape));
  work.table_bytes = static_cast<double>(outputs[0].bytes());
  work.bytes_read[0] *= 2;
}

// A row crosses once for each rank that picks it, however often that does so. A rank keeps 8 bytes
// for each of its indices that crosses, and 4 for each row that another rank picks.
Traffic TrafficByOwner(const TensorType& table, const TensorType& indices,
                       const Attributes& attributes, int64_t members) {
  const int64_t rows = table.shape[IntAttribute(attributes, "axis")];
  const int64_t picks = NumElements(indices.shape);
  const int64_t row_bytes = rows == 0 ? 0 : table.bytes() / rows;
  return {std::min(picks, (members - 1) * rows) * (row_bytes + 4),
          (8 * picks) + (4 * (members - 1) * std::min(picks, rows))};
}

// A gather of whole rows, or with input 2 a sum into them. Only the first "dims" dimensions of the
// indices count. The planner writes other lookups so, since only Gather and SumAt work by owner.
Terms ExpandRowsAt(const Call& call) {
  const Term& table = call[0];
  Shape picks = call[1].shape();
  picks.resize(std::clamp<int64_t>(call.Int("dims"), 0, call[1].dims()));
  const Term indices = call[1].Reshape(picks);
  if (!call.Has(2)) return {Apply("Gather", {table, indices})};
  return {table + Apply("SumAt", {call[2], indices}, {{"size", table.Size(0)}})};
}

int64_t AxisLimit(const Types& inputs, const Attributes& attributes) {
  return inputs[0].shape[IntAttribute(attributes, "axis")];
}

int64_t NdLimit(const Types& inputs, const Attributes& attributes) {
  const auto first = inputs[0].shape.begin() + IntAttribute(attributes, "batch_dims", 0);
  return inputs[1].shape.back() == 0 ? 0 : *std::min_element(first, first + inputs[1].shape.back());
}

OpDef Indexing(std::string_view name, decltype(OpDef::infer) infer,
               decltype(OpDef::gradient) gradient, std::vector<std::string_view> attributes,
               decltype(OpDef::index_limit) limit, Types example) {
  return {.name = name,
          .min_inputs = example.size(),
          .max_inputs = example.size(),
          .attributes = std::move(attributes),
          .infer = infer,
          .gradient = gradient,
          .work = example.size() == 2 ? GatherWork : nullptr,
          .takes_half = true,
          .index_limit = limit,
          .example = {std::move(example)}};
}

OpDef WithParts(OpDef scatter, decltype(OpDef::expand) expand) {
  scatter.expand = expand;
  scatter.patches = true;
  scatter.has_kernel = ScatterHasKernel;
  return scatter;
}

}  // namespace

std::vector<OpDef> IndexOps() {
  const Types elements = {F32({7, 5}), I64({6, 5}), F32({6, 5})};
  OpDef gather = Indexing("Gather", InferGather, GatherGradient, {"axis"}, AxisLimit,
                          {F32({7, 5}), I64({6, 4})});
  gather.looks_up_rows = [](const Attributes& attributes) {
    return IntAttribute(attributes, "axis", 0) == 0;
  };
  gather.traffic = [](const Types& inputs, const Types& /*outputs*/, const Attributes& attributes,
                      int64_t members) {
    return TrafficByOwner(inputs[0], inputs[1], attributes, members);
  };
  return {
      gather,
      TakingHalf(
          Own(Composed("RowsAt", ExpandRowsAt,
                       {{F32({7, 5}), I64({6, 1}), F32({6, 5})}, {{"dims", 1}}}, {"dims"}, 1))),
      Indexing("GatherElements", InferGatherElements, GatherElementsGradient, {"axis"}, AxisLimit,
               {elements[0], elements[1]}),
      Indexing("GatherND", InferGatherNd, GatherNdGradient, {"batch_dims"}, NdLimit,
               {F32({7, 4, 5}), I64({6, 2})}),
      WithParts(Indexing("ScatterElements", InferScatterElements, ScatterElementsGradient,
                         {"axis", "reduction"}, AxisLimit, elements),
                [](const Call& call) { return ExpandScatter("ScatterElements", call); }),
      WithParts(Indexing("ScatterND", InferScatterNd, ScatterNdGradient, {"reduction"}, NdLimit,
                         {F32({7, 5}), I64({6, 1}), F32({6, 5})}),
                [](const Call& call) { return ExpandScatter("ScatterND", call); }),
      {.name = "SumAt",
       .domain = "partita",
       .min_inputs = 2,
       .max_inputs = 2,
       .attributes = {"axis", "size"},
       .infer = InferSumAt,
       .gradient = SumAtGradient,
       .work = SumAtWork,
       .traffic =
           [](const Types& inputs, const Types& outputs, const Attributes& attributes,
              int64_t members) {
             return TrafficByOwner(outputs[0], inputs[1], attributes, members);
           },
       .index_limit = [](const Types& /*inputs*/,
                         const Attributes& attributes) { return IntAttribute(attributes, "size"); },
       .example = {{F32({6, 4, 5}), I64({6, 4})}, {{"size", 7}}}},
      Composed("Scatter",
               [](const Call& call) {
                 return Terms{Apply("ScatterElements", call.All(), call.attributes)};
               },
               {elements}, {"axis"}),
      {.name = "TensorScatter",
       .min_inputs = 2,
       .max_inputs = 3,
       .attributes = {"axis", "mode"},
       .expand = ExpandTensorScatter,
       .takes_half = true,
       .example = {{F32({3, 7, 5}), F32({3, 2, 5}), I64({3})}, {{"mode", "circular"}}}},
      {.name = "OneHot",
       .min_inputs = 2,
       .max_inputs = 2,
       .settings = {"depth", ""},
       .attributes = {"axis", "from_back"},
       .expand = ExpandOneHot,
       .upgrade = UpgradeOneHot,
       .takes_half = true,
       .example = {{I64({6}), F32({2})}, {{"depth", 5}}}},
  };
}

}  // namespace partita
