// Operators that rearrange elements by way of Slice, Concat, Reshape and Transpose, and BitCast.
#include <algorithm>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

Terms ExpandFlatten(const Call& call) {
  const Term& x = call[0];
  const int64_t axis = call.Int("axis", 1);
  const auto middle = x.shape().begin() + (axis == x.dims() ? axis : x.Axis(axis));
  return {x.Reshape(
      {NumElements({x.shape().begin(), middle}), NumElements({middle, x.shape().end()})})};
}

Terms ExpandSplit(const Call& call) {
  constexpr int64_t kMaxParts = 1 << 16;
  const Term& x = call[0];
  const int64_t axis = call.Int("axis", 0);
  const int64_t size = x.Size(axis);
  Shape sizes = call.Ints("split", Shape());
  if (sizes.empty()) {
    const int64_t parts = call.Int("num_outputs");
    if (parts < 1 || parts > kMaxParts)
      throw InputError("it makes 1 to {} parts, not {}", kMaxParts, parts);
    sizes.assign(parts, DivideUp(size, parts));
    sizes.back() = size - ((parts - 1) * sizes[0]);
  }
  Terms outputs;
  int64_t start = 0;
  for (const int64_t count : sizes) {
    if (count < 0 || count > size - start) break;
    outputs.push_back(x.Slice(axis, start, start + count));
    start += count;
  }
  if (outputs.size() == sizes.size() && start == size) return outputs;
  throw InputError("parts of {} do not make up an axis of {}", ToString(sizes), size);
}

// By its parts, each piece would be padded to the whole.
Gradients SplitGradient(const Backward& call) {
  Terms parts;
  for (size_t i = 0; i < call.outputs.size(); ++i) parts.push_back(call.SeedOrZeros(i));
  const Term joined = Concat(parts, call.Int("axis", 0));
  return joined.shape() == call[0].shape() ? Gradients{joined} : Gradients();
}

// Concat can be cut anywhere, and Reshape only between the copies, which will do if there are many.
Term Tiled(const Term& x, int64_t axis, int64_t times) {
  constexpr int64_t kMaxJoined = 32;
  if (times < 0 || times > kMaxElements) throw InputError("it cannot repeat {} times", times);
  if (times > 0 && times <= kMaxJoined && x.Size(axis) > 1) return Concat(Terms(times, x), axis);
  if (times == 1) return x;
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, times);
  const Term copies = x.Unsqueeze({axis}).Expand(shape);
  shape.erase(shape.begin() + axis);
  shape[axis] *= times;
  return copies.Reshape(shape);
}

Terms ExpandTile(const Call& call) {
  Term x = call[0];
  const Shape repeats = call.Ints("repeats");
  if (std::ssize(repeats) != x.dims())
    throw InputError("repeats {} do not fit {}", ToString(repeats), ToString(x.shape()));
  for (int64_t axis = x.dims(); axis-- > 0;) x = Tiled(x, axis, repeats[axis]);
  return {x};
}

// Elements `start` to `end` of the endless repetition of `period`.
Term Cycled(const Term& period, int64_t axis, int64_t start, int64_t end) {
  const int64_t size = period.Size(axis);
  const int64_t first = ((start % size) + size) % size;
  const int64_t last = first + end - start;
  return Tiled(period, axis, std::max<int64_t>(DivideUp(last, size), 1)).Slice(axis, first, last);
}

Term PaddedWithOwn(const Term& x, int64_t axis, int64_t before, int64_t after,
                   const std::string& mode) {
  const int64_t size = x.Size(axis);
  if (size == 0) throw InputError("an empty axis can only be padded with a constant");
  const auto between = [&](const Term& left, const Term& right) {
    return Concat({left, x, right}, axis);
  };
  if (mode == "edge" || size == 1) {
    return between(Tiled(x.Slice(axis, 0, 1), axis, before),
                   Tiled(x.Slice(axis, size - 1, size), axis, after));
  }
  if (mode == "reflect" && std::max(before, after) < size) {
    return between(x.Slice(axis, before, 0, -1), x.Slice(axis, -2, -2 - after, -1));
  }
  const Term period = mode == "wrap" ? x : Concat({x, x.Slice(axis, -2, 0, -1)}, axis);
  return between(Cycled(period, axis, -before, 0), Cycled(period, axis, size, size + after));
}

// A negative amount crops, before anything is added.
Term Padded(Term x, int64_t axis, int64_t before, int64_t after, const std::string& mode,
            const Term& filler) {
  const int64_t size = x.Size(axis);
  if (std::max(before, after) > kMaxElements || std::min(before, after) < -kMaxElements ||
      size + before + after < 0) {
    throw InputError("it cannot pad an axis of {} by {} and {}", size, before, after);
  }
  const int64_t start = std::clamp<int64_t>(-before, 0, size);
  const int64_t end = std::clamp(size + after, start, size);
  const int64_t added = size + before + after - (end - start);
  const int64_t left = std::clamp<int64_t>(before, 0, added);
  x = x.Slice(axis, start, end);
  if (added == 0) return x;
  return mode == "constant" ? x.Pad(axis, left, added - left, filler)
                            : PaddedWithOwn(x, axis, left, added - left, mode);
}

Shape AxesOf(const Call& call) {
  return NormalizeAxes(call.Ints("axes", call[0].AxesFrom(0)), call[0].shape().size());
}

// Before opset 11, the constant is the attribute "value".
Terms ExpandPad(const Call& call) {
  Term x = call[0];
  const Shape axes = AxesOf(call);
  const Shape pads = call.Ints("pads");
  if (pads.size() != 2 * axes.size())
    throw InputError("pads {} do not fit {} axes", ToString(pads), axes.size());
  const std::string mode = call.Choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Term filler = call.Has(1) ? call[1].Reshape({}) : x.Like(call.Float("value", 0));
  for (size_t i = 0; i < axes.size(); ++i)
    x = Padded(x, axes[i], pads[i], pads[axes.size() + i], mode, filler);
  return {x};
}

Terms ExpandCenterCropPad(const Call& call) {
  Term x = call[0];
  const Shape axes = AxesOf(call);
  const Shape shape = call.Ints("shape");
  CheckShape(shape);
  if (shape.size() != axes.size())
    throw InputError("the shape {} does not fit {} axes", ToString(shape), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t more = shape[i] - x.Size(axes[i]);
    x = Padded(x, axes[i], more / 2, more - (more / 2), "constant", x.Like(0));
  }
  return {x};
}

int64_t BlockSize(const Call& call) {
  constexpr int64_t kLargest = 1 << 20;
  const int64_t block = call.Int("blocksize");
  if (call[0].dims() == 4 && block > 0 && block <= kLargest) return block;
  throw InputError("it takes 4 dimensions and a positive blocksize, not {} and {}",
                   ToString(call[0].shape()), block);
}

Terms ExpandDepthToSpace(const Call& call) {
  const int64_t b = BlockSize(call);
  const Shape& in = call[0].shape();
  const int64_t channels = in[1] / (b * b);
  const Term blocks =
      call.Choice("mode", {"DCR", "CRD"}) == "DCR"
          ? call[0].Reshape({in[0], b, b, channels, in[2], in[3]}).Transpose({0, 3, 4, 1, 5, 2})
          : call[0].Reshape({in[0], channels, b, b, in[2], in[3]}).Transpose({0, 1, 4, 2, 5, 3});
  return {blocks.Reshape({in[0], channels, in[2] * b, in[3] * b})};
}

Terms ExpandSpaceToDepth(const Call& call) {
  const int64_t b = BlockSize(call);
  const Shape& in = call[0].shape();
  const Term blocks = call[0].Reshape({in[0], in[1], in[2] / b, b, in[3] / b, b});
  const bool depth_last = call.Choice("mode", {"DCR", "CRD"}) == "DCR";
  return {blocks.Transpose(depth_last ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4})
              .Reshape({in[0], in[1] * b * b, in[2] / b, in[3] / b})};
}

Terms ExpandTrilu(const Call& call) {
  const Term& x = call[0];
  const Term diagonal = x.Positions(-2) + static_cast<double>(std::clamp(
                                              call.Int("k", 0), -kMaxElements, kMaxElements));
  return {Where(Binary(call.Flag("upper", true) ? "GreaterOrEqual" : "LessOrEqual", x.Positions(-1),
                       diagonal),
                x, 0.0)};
}

// Not every byte is a bool.
Signature InferBitCast(const Types& inputs, Attributes& attributes) {
  const DType from = inputs[0].dtype;
  const DType to = DTypeAttribute(attributes, "to", from);
  if (SizeOf(to) != SizeOf(from) || (IsBool(to) && !IsBool(from)))
    throw InputError("the bits of {} do not make a {}", Name(from), Name(to));
  return Broadcast(inputs, to);
}

OpDef Moving(std::string_view name, decltype(OpDef::expand) expand, Example example,
             std::vector<std::string_view> settings, std::vector<std::string_view> attributes) {
  OpDef op = Composed(name, expand, std::move(example), std::move(attributes));
  op.settings = std::move(settings);
  op.takes_half = true;
  return op;
}

}  // namespace

std::vector<OpDef> RearrangeOps() {
  const Types matrix = {F32({6, 5})};
  OpDef pad = Moving("Pad", ExpandPad, {matrix, {{"pads", Shape{0, 2, 0, 1}}}},
                     {"pads", "", "axes"}, {"mode", "value"});
  pad.max_inputs = 2;
  OpDef split = Moving("Split", ExpandSplit, {matrix, {{"axis", 1}, {"split", Shape{2, 3}}}},
                       {"split"}, {"axis", "num_outputs"});
  split.counts_outputs = true;
  return {pad,
          {.name = "BitCast",
           .attributes = {"to"},
           .infer = InferBitCast,
           .gradient = Flat,
           .in_place = true,
           .takes_half = true,
           .example = {matrix, {{"to", static_cast<int64_t>(DType::kInt32)}}}},
          Moving("CenterCropPad", ExpandCenterCropPad, {matrix, {{"shape", Shape{3, 8}}}},
                 {"shape"}, {"axes"}),
          Moving("DepthToSpace", ExpandDepthToSpace,
                 {{F32({2, 12, 3, 5})}, {{"blocksize", 2}, {"mode", "CRD"}}}, {},
                 {"blocksize", "mode"}),
          Moving("Flatten", ExpandFlatten, {{F32({6, 5, 4})}}, {}, {"axis"}),
          Moving("SpaceToDepth", ExpandSpaceToDepth,
                 {{F32({2, 3, 6, 10})}, {{"blocksize", 2}, {"mode", "CRD"}}}, {},
                 {"blocksize", "mode"}),
          WithGradient(split, SplitGradient),
          Moving("Tile", ExpandTile, {matrix, {{"repeats", Shape{1, 2}}}}, {"repeats"}, {}),
          Moving("Trilu", ExpandTrilu, {matrix}, {"k"}, {"upper"})};
}

}  // namespace partita
