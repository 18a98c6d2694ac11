// Operators that rearrange elements without computing. All but Concat are views.
#include <algorithm>
#include <numeric>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// Dimensions [from, from_end) of one shape that hold the same elements as [to, to_end) of another.
struct ReshapeGroup {
  size_t from, from_end, to, to_end;
};

// The smallest such groups, for two shapes of equally many elements (and not none). No group
// begins or ends with a dimension of size 1.
std::vector<ReshapeGroup> ReshapeGroups(const Shape& from, const Shape& to) {
  std::vector<ReshapeGroup> groups;
  size_t i = 0;
  size_t j = 0;
  while (true) {
    while (i < from.size() && from[i] == 1) ++i;
    while (j < to.size() && to[j] == 1) ++j;
    if (i == from.size()) return groups;
    const size_t first_i = i;
    const size_t first_j = j;
    int64_t from_count = from[i++];
    int64_t to_count = to[j++];
    while (from_count != to_count) {
      if (from_count < to_count) {
        from_count *= from[i++];
      } else {
        to_count *= to[j++];
      }
    }
    groups.push_back({first_i, i, first_j, j});
  }
}

// A shard must stay one box, so each group is cut only where its two outermost dimensions agree.
Signature ReshapeSignature(const TensorType& input, const Shape& shape) {
  Signature signature = AlongAxes(input, AllAxes(input.shape.size()), Factor::Kind::kWhole);
  signature.outputs[0].shape = shape;
  signature.rule.outputs[0] = FactorMap(shape.size());
  if (NumElements(shape) == 0) return signature;
  const auto pair = [&](size_t from, size_t to, int64_t size) {
    signature.rule.factors[from] = {size, Factor::Kind::kParallel};
    signature.rule.outputs[0][to] = from;
  };
  // Between the groups are dimensions of size 1. They pair up too, as a batch of one must.
  size_t from = 0;
  size_t to = 0;
  for (const ReshapeGroup& group : ReshapeGroups(input.shape, shape)) {
    while (from < group.from && to < group.to) pair(from++, to++, 1);
    const int64_t size = std::gcd(input.shape[group.from], shape[group.to]);
    if (size > 1) pair(group.from, group.to, size);
    from = group.from_end;
    to = group.to_end;
  }
  while (from < input.shape.size() && to < shape.size()) pair(from++, to++, 1);
  return signature;
}

std::optional<Window> ReshapeView(const Window& input, const Shape& output,
                                  const Attributes& /*attributes*/) {
  Window window = DenseWindow(output);
  window.offset = input.offset;
  if (NumElements(output) == 0) return window;
  for (const ReshapeGroup& group : ReshapeGroups(input.shape, output)) {
    const int64_t innermost = input.strides[group.from_end - 1];
    int64_t stride = innermost;
    for (size_t d = group.from_end; d-- > group.from; stride *= input.shape[d]) {
      if (input.shape[d] != 1 && input.strides[d] != stride) return std::nullopt;
    }
    stride = innermost;
    for (size_t d = group.to_end; d-- > group.to; stride *= output[d]) window.strides[d] = stride;
  }
  return window;
}

Signature InferReshape(const Types& inputs, Attributes& attributes) {
  const Shape& from = inputs[0].shape;
  const Shape target = IntsAttribute(attributes, "shape");
  const bool zero_copies = IntAttribute(attributes, "allowzero", 0) == 0;
  Shape shape = target;
  for (size_t d = 0; d < std::min(shape.size(), from.size()); ++d) {
    if (shape[d] == 0 && zero_copies) shape[d] = from[d];
  }
  const auto open = std::ranges::find(shape, -1);
  if (open != shape.end()) *open = 1;
  CheckShape(shape);
  if (open != shape.end() && NumElements(shape) > 0) *open = NumElements(from) / NumElements(shape);
  if (NumElements(shape) != NumElements(from)) {
    throw InputError("{} cannot be reshaped to {}", ToString(from), ToString(target));
  }
  return ReshapeSignature(inputs[0], shape);
}

Signature InferSqueeze(const Types& inputs, Attributes& attributes) {
  const Shape& from = inputs[0].shape;
  const Shape axes = NormalizeAxes(IntsAttribute(attributes, "axes", Shape()), from.size());
  Shape dropped;
  Shape shape;
  FactorMap map;
  for (size_t d = 0; d < from.size(); ++d) {
    if (axes.empty() ? from[d] != 1 : !HasAxis(axes, d)) {
      shape.push_back(from[d]);
      map.emplace_back(d);
    } else if (from[d] == 1) {
      dropped.push_back(static_cast<int64_t>(d));
    } else {
      throw InputError("dimension {} of {} does not have size 1", d, ToString(from));
    }
  }
  Signature signature = AlongAxes(inputs[0], dropped, Factor::Kind::kWhole);
  for (const int64_t d : dropped) signature.rule.factors[d].always_one = true;
  signature.outputs[0].shape = shape;
  signature.rule.outputs[0] = map;
  return signature;
}

Signature InferIdentity(const Types& inputs, Attributes& /*attributes*/) {
  return Broadcast(inputs, inputs[0].dtype);
}

Signature InferUnsqueeze(const Types& inputs, Attributes& attributes) {
  Shape axes = IntsAttribute(attributes, "axes");
  axes = NormalizeAxes(axes, inputs[0].shape.size() + axes.size());
  std::ranges::sort(axes);
  Signature signature = InferIdentity(inputs, attributes);
  Shape& shape = signature.outputs[0].shape;
  FactorMap& map = signature.rule.outputs[0];
  for (const int64_t axis : axes) {
    shape.insert(shape.begin() + axis, 1);
    map.emplace(map.begin() + axis);
  }
  return signature;
}

Signature InferTranspose(const Types& inputs, Attributes& attributes) {
  const Shape& from = inputs[0].shape;
  Shape reversed = AllAxes(from.size());
  std::ranges::reverse(reversed);
  const Shape perm = NormalizeAxes(IntsAttribute(attributes, "perm", reversed), from.size());
  if (perm.size() != from.size()) {
    throw InputError("perm {} does not fit {}", ToString(perm), ToString(from));
  }
  attributes["perm"] = perm;
  Signature signature = InferIdentity(inputs, attributes);
  for (size_t d = 0; d < from.size(); ++d) {
    signature.outputs[0].shape[d] = from[perm[d]];
    signature.rule.outputs[0][d] = perm[d];
  }
  return signature;
}

std::optional<Window> TransposeView(const Window& input, const Shape& output,
                                    const Attributes& attributes) {
  Window window{output, {}, input.offset};
  for (const int64_t d : IntsAttribute(attributes, "perm"))
    window.strides.push_back(input.strides[d]);
  return window;
}

// After inference, "starts", "ends" and "steps" are in range, and "axes" has only those that
// change, whose "sizes" are the input's.
Signature InferSlice(const Types& inputs, Attributes& attributes) {
  const Shape starts = IntsAttribute(attributes, "starts");
  const Shape ends = IntsAttribute(attributes, "ends");
  const Shape steps = IntsAttribute(attributes, "steps", Shape(starts.size(), 1));
  Shape shape = inputs[0].shape;
  const Shape axes =
      NormalizeAxes(IntsAttribute(attributes, "axes", AllAxes(starts.size())), shape.size());
  if (ends.size() != starts.size() || steps.size() != starts.size() ||
      axes.size() != starts.size()) {
    throw InputError("starts, ends, axes and steps differ in length");
  }
  Shape changed;
  Shape firsts;
  Shape strides;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) throw InputError("a step is 0");
    const int64_t size = shape[axes[i]];
    if (size == 0) continue;
    const int64_t step = std::clamp(steps[i], -size, size);
    const int64_t back = step < 0 ? 1 : 0;
    const int64_t first =
        std::clamp<int64_t>(starts[i] + (starts[i] < 0 ? size : 0), 0, size - back);
    const int64_t end = std::clamp(ends[i] + (ends[i] < 0 ? size : 0), -back, size - back);
    const int64_t count = std::max<int64_t>((end - first + step - (step < 0 ? -1 : 1)) / step, 0);
    if (count == size && step == 1) continue;
    shape[axes[i]] = count;
    changed.push_back(axes[i]);
    firsts.push_back(count == 0 ? 0 : first);
    strides.push_back(step);
  }
  Signature signature = InferIdentity(inputs, attributes);
  signature.outputs[0].shape = shape;
  Shape sizes;
  Shape stops;
  for (size_t i = 0; i < changed.size(); ++i) {
    const int64_t stop = firsts[i] + (shape[changed[i]] * strides[i]);
    stops.push_back(stop < 0 ? -kMaxElements - 1 : stop);
    const auto first = static_cast<double>(firsts[i]);
    sizes.push_back(inputs[0].shape[changed[i]]);
    signature.rule.SetReach(0, changed[i], sizes[i],
                            {shape[changed[i]], static_cast<double>(strides[i]), first, first});
  }
  attributes = {
      {"axes", changed}, {"starts", firsts}, {"ends", stops}, {"steps", strides}, {"sizes", sizes}};
  return signature;
}

std::optional<Window> SliceView(const Window& input, const Shape& output,
                                const Attributes& attributes) {
  const Shape axes = IntsAttribute(attributes, "axes");
  const Shape starts = IntsAttribute(attributes, "starts");
  const Shape steps = IntsAttribute(attributes, "steps");
  const Shape sizes = IntsAttribute(attributes, "sizes");
  Window window{output, input.strides, input.offset};
  if (NumElements(output) == 0) return window;
  for (size_t i = 0; i < axes.size(); ++i) {
    // Along a cut axis, the shard runs from the first element that is wanted to the last.
    const int64_t held = input.shape[axes[i]];
    const int64_t end = steps[i] > 0 ? 0 : held - 1;
    window.offset += (held == sizes[i] ? starts[i] : end) * input.strides[axes[i]];
    window.strides[axes[i]] *= steps[i];
  }
  return window;
}

// Of each input it may take only a stretch of the axis: the planner sets "starts" and "sizes" when
// it merges slices into it.
Signature InferConcat(const Types& inputs, Attributes& attributes) {
  TensorType output = {CommonDType(inputs), inputs[0].shape};
  const size_t axis = NormalizeAxis(IntAttribute(attributes, "axis"), output.shape.size());
  attributes["axis"] = static_cast<int64_t>(axis);
  Shape sizes;
  for (const TensorType& input : inputs) {
    Shape expected = output.shape;
    if (axis < input.shape.size()) expected[axis] = input.shape[axis];
    if (input.shape != expected) {
      throw InputError("shapes {} and {} do not join along axis {}", ToString(inputs[0].shape),
                       ToString(input.shape), axis);
    }
    sizes.push_back(input.shape[axis]);
  }
  const Shape starts = IntsAttribute(attributes, "starts", Shape(inputs.size()));
  sizes = IntsAttribute(attributes, "sizes", sizes);
  output.shape[axis] = std::reduce(sizes.begin(), sizes.end());
  Signature signature = AlongAxes(output, {}, Factor::Kind::kParallel);
  signature.rule.inputs.assign(inputs.size(), signature.rule.outputs[0]);
  int64_t position = 0;
  for (size_t i = 0; i < inputs.size(); position += sizes[i++]) {
    const auto shift = static_cast<double>(starts[i] - position);
    Reach reach = {output.shape[axis], 1, shift, shift, /*copied=*/true};
    if (sizes[i] < inputs[i].shape[axis]) reach.within = {starts[i], starts[i] + sizes[i]};
    signature.rule.SetReach(i, axis, inputs[i].shape[axis], reach);
  }
  return signature;
}

// Each rank copies only the part of the inputs that falls into its own of the output.
void ConcatWork(const Types& inputs, const Types& outputs, const Attributes& /*attributes*/,
                Work& work) {
  work.bytes_read.assign(
      inputs.size(), static_cast<double>(outputs[0].bytes()) / static_cast<double>(inputs.size()));
}

Signature InferExpand(const Types& inputs, Attributes& attributes) {
  const Shape target = IntsAttribute(attributes, "shape");
  CheckShape(target);
  Signature signature = Broadcast({inputs[0], F32(target)}, inputs[0].dtype);
  signature.rule.inputs.pop_back();
  return signature;
}

std::optional<Window> ExpandView(const Window& input, const Shape& output,
                                 const Attributes& /*attributes*/) {
  return Window{output, BroadcastStrides(input.shape, input.strides, output.size()), input.offset};
}

Gradients ReshapedBack(const Backward& call) { return {call.dy().Reshape(call[0].shape())}; }

Gradients TransposeGradient(const Backward& call) {
  const Shape perm = call.Ints("perm");
  Shape inverse(perm.size());
  for (int64_t d = 0; d < std::ssize(perm); ++d) inverse[perm[d]] = d;
  return {call.dy().Transpose(inverse)};
}

Gradients SliceGradient(const Backward& call) {
  Term dx = call.dy();
  const Shape axes = call.Ints("axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t start = call.Ints("starts")[i];
    const int64_t step = call.Ints("steps")[i];
    const int64_t size = call[0].Size(axes[i]);
    const int64_t count = dx.Size(axes[i]);
    if (step == 1) {
      dx = dx.Pad(axes[i], start, size - start - count, dx.Like(0));
    } else {
      const Term places =
          Iota(call.body, count) * static_cast<double>(step) + static_cast<double>(start);
      dx = Apply("SumAt", {dx, places}, {{"axis", axes[i]}, {"size", size}});
    }
  }
  return {dx};
}

Gradients ConcatGradient(const Backward& call) {
  const int64_t axis = call.Int("axis");
  Gradients parts;
  int64_t start = 0;
  for (const Term& input : call.All()) {
    parts.emplace_back(call.dy().Slice(axis, start, start + input.Size(axis)));
    start += input.Size(axis);
  }
  return parts;
}

OpDef Identity(std::string_view name, decltype(OpDef::gradient) gradient) {
  return {.name = name,
          .infer = InferIdentity,
          .view = ReshapeView,
          .gradient = gradient,
          .identity = true,
          .example = {{F32({6, 5})}}};
}

}  // namespace

std::vector<OpDef> ShapeOps() {
  return {
      Identity("Identity", Passed),
      Own(Identity("StopGradient", Flat)),
      {.name = "Reshape",
       .settings = {"shape"},
       .attributes = {"allowzero"},
       .infer = InferReshape,
       .view = ReshapeView,
       .gradient = ReshapedBack,
       .example = {{F32({5, 24})}, {{"shape", Shape{5, 6, 4}}}}},
      {.name = "Squeeze",
       .settings = {"axes"},
       .infer = InferSqueeze,
       .view = ReshapeView,
       .gradient = ReshapedBack,
       .example = {{F32({6, 1, 5, 1})}}},
      {.name = "Unsqueeze",
       .settings = {"axes"},
       .infer = InferUnsqueeze,
       .view = ReshapeView,
       .gradient = ReshapedBack,
       .example = {{F32({6, 5})}, {{"axes", Shape{1}}}}},
      {.name = "Transpose",
       .attributes = {"perm"},
       .infer = InferTranspose,
       .view = TransposeView,
       .gradient = TransposeGradient,
       .example = {{F32({6, 5})}}},
      {.name = "Slice",
       .settings = {"starts", "ends", "axes", "steps"},
       .infer = InferSlice,
       .view = SliceView,
       .gradient = SliceGradient,
       .example = {{F32({6, 5})}, {{"starts", Shape{1}}, {"ends", Shape{4}}, {"axes", Shape{1}}}}},
      {.name = "Concat",
       .max_inputs = kAnyNumber,
       .attributes = {"axis"},
       .infer = InferConcat,
       .gradient = ConcatGradient,
       .work = ConcatWork,
       .takes_half = true,
       .example = {{F32({6, 5}), F32({6, 3})}, {{"axis", 1}}}},
      {.name = "Expand",
       .settings = {"shape"},
       .infer = InferExpand,
       .view = ExpandView,
       .gradient = Passed,
       .example = {{F32({6, 1})}, {{"shape", Shape{6, 5}}}}},
  };
}

}  // namespace partita
