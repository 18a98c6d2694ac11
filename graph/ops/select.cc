// Operators whose outputs' sizes depend on data. Each is two: its `measure`, which counts, and
// itself, which is given that count as "size". Whoever builds the graph runs the first in between.
#include <algorithm>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

Term Flat1d(const Term& x) { return x.Reshape({NumElements(x.shape())}); }

// 1 or 0 for each element, in a row.
Term Marks(const Term& x) { return Flat1d(x).Cast(DType::kBool).Cast(DType::kInt64); }

Term Count(const Term& marks) { return marks.Reduce("ReduceSum", {0}, /*keep=*/false); }

Term RunningCount(const Term& marks) { return Apply("CumSum", {marks}, {{"axis", 0}}); }

Term Below(const Term& places, int64_t size) {
  return Min(Max(places, 0.0), static_cast<double>(size - 1));
}

Term SumsAt(const Term& values, const Term& places, int64_t size) {
  if (size == 0) return Iota(values.body(), 0);
  return Apply("SumAt", {values, Below(places, size)}, {{"size", size}});
}

// Where the first `size` ones are. Each goes to the place that the running count gives it.
Term PlacesOfOnes(const Term& marks, int64_t size) {
  const Term counts = RunningCount(marks);
  const Term places =
      Where(Less(static_cast<double>(size), counts), 0.0, marks * marks.Positions(0));
  return SumsAt(places, counts - 1.0, size);
}

// For each dimension of `shape`, a row with its part of these places.
Terms Coordinates(Term places, const Shape& shape) {
  Terms rows;
  for (size_t d = shape.size(); d-- > 1;) {
    const auto size = static_cast<double>(std::max<int64_t>(shape[d], 1));
    rows.insert(rows.begin(), Binary("Mod", places, size).Unsqueeze({0}));
    places = places / size;
  }
  rows.insert(rows.begin(), places.Unsqueeze({0}));
  return rows;
}

Terms ExpandNonZero(const Call& call) {
  const Term places = PlacesOfOnes(Marks(call[0]), call.Int("size"));
  return {Concat(Coordinates(places, call[0].shape()), 0).Slice(0, 0, call[0].dims())};
}

// Without an axis, an operator works on all elements in a row.
std::pair<Term, int64_t> AlongItsAxis(const Call& call) {
  if (!call.attributes.contains("axis")) return {Flat1d(call[0]), 0};
  return {call[0], call[0].Axis(call.Int("axis"))};
}

Term MarksOfCompress(const Call& call) {
  const auto [x, axis] = AlongItsAxis(call);
  return Marks(call[1]).Slice(0, 0, x.Size(axis));
}

Terms ExpandCompress(const Call& call) {
  const auto [x, axis] = AlongItsAxis(call);
  return {Apply("Gather", {x, PlacesOfOnes(MarksOfCompress(call), call.Int("size"))},
                {{"axis", axis}})};
}

// The order that sorts a matrix's rows, as words are sorted: by one stable sort for each column,
// from the last to the first.
Term OrderOfRows(const Term& rows) {
  constexpr int64_t kMostSorts = 4;
  if (IsComplex(rows.dtype())) {
    const Term parts = Concat({rows.Real().Before(1), rows.Imag().Before(1)}, 2);
    return OrderOfRows(parts.Reshape({rows.Size(0), 2 * rows.Size(1)}));
  }
  if (rows.Size(1) > kMostSorts) return rows.Map("SortRows");
  std::optional<Term> order;
  for (int64_t column = rows.Size(1); column-- > 0;) {
    Term keys = rows.Slice(1, column, column + 1).Squeeze(1);
    if (order) keys = Apply("Gather", {keys, *order});
    const Term places = Apply("Sort", {keys}, {{"places", 1}});
    order = order ? Apply("Gather", {*order, places}) : places;
  }
  return order ? *order : Iota(rows.body(), rows.Size(0));
}

// The same for long rows, which one rank sorts whole.
Signature InferSortRows(const Types& inputs, Attributes& /*attributes*/) {
  CommonDType(inputs, IsReal);
  if (inputs[0].shape.size() != 2)
    throw InputError("it takes a matrix, not {}", ToString(inputs[0].shape));
  Signature signature = AlongAxes(inputs[0], {0, 1}, Factor::Kind::kWhole);
  signature.outputs = {I64({inputs[0].shape[0]})};
  signature.rule.outputs[0].pop_back();
  return signature;
}

// Besides the count: the order that sorts the slices, and in that order, which begin a new value.
Terms MeasureUnique(const Call& call) {
  const auto [x, axis] = AlongItsAxis(call);
  Shape order = x.AxesFrom(0);
  std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
  const int64_t count = x.Size(axis);
  const Term rows =
      x.Transpose(order).Reshape({count, NumElements(x.shape()) / std::max<int64_t>(count, 1)});
  const Term sorting = OrderOfRows(rows);
  const Term sorted = Apply("Gather", {rows, sorting});
  const Term changes = Binary("NotEqual", sorted.Slice(0, 1, count), sorted.Slice(0, 0, -1));
  const Term later = changes.Cast(DType::kInt64).Reduce("ReduceSum", {1}, /*keep=*/false);
  const Term firsts =
      later.Pad(0, std::min<int64_t>(count, 1), 0, later.Like(1)).Cast(DType::kBool);
  return {Count(Marks(firsts)), sorting, firsts};
}

Terms ExpandUnique(const Call& call) {
  const auto [x, axis] = AlongItsAxis(call);
  const int64_t size = call.Int("size");
  const auto take = [](const Term& from, const Term& places) {
    return Apply("Gather", {from, places});
  };
  const Term marks = Marks(call[2]);
  Term firsts = Below(take(call[1], PlacesOfOnes(marks, size)), x.Size(axis));
  Term groups = Below(RunningCount(marks) - 1.0, size);
  if (!call.Flag("sorted", true)) {
    const Term by_place = OrderOfRows(firsts.Before(1));
    firsts = take(firsts, by_place);
    groups = take(SumsAt(by_place.Positions(0), by_place, size), groups);
  }
  return {Apply("Gather", {x, firsts}, {{"axis", axis}}), firsts,
          SumsAt(groups, call[1], x.Size(axis)),
          SumsAt(marks.Like(1).Expand(marks.shape()), groups, size)};
}

// For each image and class, the boxes that are kept in the order of their scores, and then -1s.
Signature InferSelectBoxes(const Types& inputs, Attributes& attributes) {
  const Shape& scores = inputs[1].shape;
  if (scores.size() != 3 || inputs[1] != F32(scores) || inputs[0] != F32({scores[0], scores[2], 4}))
    throw InputError("boxes {} do not fit scores {}", ToString(inputs[0]), ToString(inputs[1]));
  Signature signature = AlongAxes(inputs[1], {2}, Factor::Kind::kWhole);
  ShardingRule& rule = signature.rule;
  rule.inputs.insert(rule.inputs.begin(), {0, 2, rule.AddFactor(4, Factor::Kind::kWhole)});
  rule.outputs[0][2].reset();
  const int64_t most = IntAttribute(attributes, "max_output_boxes_per_class", 0);
  signature.outputs = {I64({scores[0], scores[1], std::clamp<int64_t>(most, 0, scores[2])})};
  return signature;
}

Terms MeasureSuppression(const Call& call) {
  const Term kept =
      Apply("SelectBoxes", {call[0].Cast(DType::kFloat32), call[1].Cast(DType::kFloat32)},
            call.attributes);
  return {Count(Marks(Less(-1.0, kept))), kept};
}

Terms ExpandSuppression(const Call& call) {
  const Term& kept = call[2];
  const Term places = PlacesOfOnes(Marks(Less(-1.0, kept)), call.Int("size"));
  Terms rows = Coordinates(places, kept.shape());
  rows.back() = Apply("Gather", {Flat1d(kept), places}).Unsqueeze({0});
  return {Concat(rows, 0).Transposed()};
}

// An operator and its measure. The `example` has the measure's further results among its inputs.
struct Sized {
  std::string_view name;
  decltype(OpDef::expand) expand;
  std::string_view measure;
  decltype(OpDef::expand) count;
  size_t inputs;
  Example example;
  std::vector<std::string_view> attributes;
  std::vector<std::string_view> settings;
};

void AddSized(const Sized& sized, std::vector<OpDef>& ops) {
  Example counted = sized.example;
  counted.inputs.resize(sized.inputs);
  ops.push_back(Own(TakingHalf(WithSettings(
      Composed(sized.measure, sized.count, counted, sized.attributes), sized.settings))));
  OpDef op = TakingHalf(WithSettings(
      Composed(sized.name, sized.expand, sized.example, sized.attributes), sized.settings));
  op.min_inputs = sized.inputs;
  op.attributes.insert(op.attributes.end(), {"size", "num_outputs"});
  op.example.attributes["size"] = 3;
  op.measure = sized.measure;
  ops.push_back(op);
}

}  // namespace

std::vector<OpDef> SelectOps() {
  const TensorType mask = {DType::kBool, {6}};
  const Example boxes = {{F32({2, 6, 4}), F32({2, 5, 6})}, {{"max_output_boxes_per_class", 2}}};
  std::vector<OpDef> ops = {{.name = "SortRows",
                             .domain = "partita",
                             .infer = InferSortRows,
                             .ops_per_element = 1000,
                             .example = {{F32({6, 5})}}},
                            {.name = "SelectBoxes",
                             .domain = "partita",
                             .min_inputs = 2,
                             .max_inputs = 2,
                             .attributes = {"center_point_box", "max_output_boxes_per_class",
                                            "iou_threshold", "score_threshold"},
                             .infer = InferSelectBoxes,
                             .ops_per_element = 200,
                             .example = boxes}};
  AddSized({"NonZero",
            ExpandNonZero,
            "NonZeroSize",
            [](const Call& call) { return Terms{Count(Marks(call[0]))}; },
            1,
            {{F32({6, 5})}}},
           ops);
  AddSized({"Compress",
            ExpandCompress,
            "CompressSize",
            [](const Call& call) { return Terms{Count(MarksOfCompress(call))}; },
            2,
            {{F32({6, 5}), mask}, {{"axis", 0}}},
            {"axis"}},
           ops);
  AddSized({"Unique",
            ExpandUnique,
            "UniqueSize",
            MeasureUnique,
            1,
            {{F32({6}), I64({6}), mask}},
            {"axis", "sorted"}},
           ops);
  AddSized({"NonMaxSuppression",
            ExpandSuppression,
            "NonMaxSuppressionSize",
            MeasureSuppression,
            2,
            {{boxes.inputs[0], boxes.inputs[1], I64({2, 5, 2})}, boxes.attributes},
            {"center_point_box"},
            {"", "max_output_boxes_per_class", "iou_threshold", "score_threshold"}},
           ops);
  return ops;
}

}  // namespace partita
