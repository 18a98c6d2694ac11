// Pooling. A box's maximum, sum and mean are taken one axis at a time, by the one kernel Pool.
#include "graph/define/sliding.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// "argmax" gives the first position of the maximum along the axis. "mean" counts the elements in
// the window, and "padded_mean" its padding too.
Signature InferPool(const Types& inputs, Attributes& attributes) {
  const std::string mode =
      ChoiceAttribute(attributes, "mode", {"max", "argmax", "sum", "mean", "padded_mean"});
  CommonDType(inputs, mode.ends_with("max") ? IsNumber : IsFloat);
  Signature signature = Along(inputs[0], attributes, PoolSliding(attributes).reach());
  if (mode == "argmax") signature.outputs[0].dtype = DType::kInt64;
  return signature;
}

void PoolWork(const Types& /*inputs*/, const Types& outputs, const Attributes& attributes,
              Work& work) {
  work.vector_ops = 8 * static_cast<double>(NumElements(outputs[0].shape)) *
                    FloatAttribute(attributes, "window", 1);
}

Gradients PoolGradient(const Backward& call) {
  const int64_t axis = call.Int("axis");
  const std::string mode = TextAttribute(call.attributes, "mode", "max");
  if (mode == "max") {
    Attributes locating = call.attributes;
    locating["mode"] = "argmax";
    return {Apply("ScatterElements",
                  {call[0].Zeros(), Apply("Pool", {call[0]}, locating), call.dy()},
                  {{"axis", axis}, {"reduction", "add"}})};
  }
  const Sliding sliding = PoolSliding(call.attributes);
  const int64_t size = call[0].Size(axis);
  std::vector<std::vector<Tap>> windows(sliding.count);
  for (int64_t i = 0; i < sliding.count; ++i) {
    int64_t padded = 0;
    for (int64_t tap = 0; tap < sliding.window; ++tap) {
      const int64_t position = sliding.Source(i, tap).value();
      if (position >= 0 && position < size) windows[i].push_back({position, 1});
      if (position < size + sliding.after) ++padded;
    }
    const int64_t divisor = mode == "sum" ? 1 : mode == "mean" ? std::ssize(windows[i]) : padded;
    for (Tap& tap : windows[i]) tap.weight /= static_cast<double>(divisor);
  }
  return {GradientOfTaps(call, axis, windows)};
}

std::vector<Sliding> WindowsOf(const Call& call) {
  const Shape& shape = call[0].shape();
  if (shape.size() < 3) throw InputError("it takes at least 3 dimensions, not {}", ToString(shape));
  return SlidingsOf(Spatial(shape), call.Ints("kernel_shape"), call.attributes);
}

Term PoolAlong(const Term& x, int64_t axis, const Sliding& sliding, const std::string& mode) {
  return Apply("Pool", {x},
               {{"axis", axis},
                {"mode", mode},
                {"window", sliding.window},
                {"stride", sliding.stride},
                {"dilation", sliding.dilation},
                {"pads", Shape{sliding.before, sliding.after}},
                {"count", sliding.count}});
}

// Outer axes go first, which combine whole rows and leave fewer for the last.
Term Pooled(const Call& call, Term x, const std::string& mode) {
  int64_t axis = 2;
  for (const Sliding& sliding : WindowsOf(call)) x = PoolAlong(x, axis++, sliding, mode);
  return x;
}

// With the last axis first, a tie goes to the first element in row-major order.
Terms ExpandMaxPool(const Call& call) {
  if (call.Int("num_outputs", 1) < 2) return {Pooled(call, call[0], "max")};
  const std::vector<Sliding> slidings = WindowsOf(call);
  const Shape& shape = call[0].shape();
  const auto count = [&](int64_t from, int64_t to) {
    return static_cast<double>(NumElements({shape.begin() + from, shape.begin() + to}));
  };
  Term x = call[0];
  std::optional<Term> indices;
  for (int64_t axis = x.dims(); axis-- > 2;) {
    const Term chosen = PoolAlong(x, axis, slidings[axis - 2], "argmax");
    const Term step =
        chosen * (call.Flag("storage_order") ? count(2, axis) : count(axis + 1, x.dims()));
    indices = indices ? step + Apply("GatherElements", {*indices, chosen}, {{"axis", axis}}) : step;
    x = PoolAlong(x, axis, slidings[axis - 2], "max");
  }
  return {x, indices.value() +
                 (((x.Positions(0) * count(1, 2)) + x.Positions(1)) * count(2, x.dims()))};
}

// Where ceil_mode takes a window past the padding, ONNX's reference counts what is beyond, and
// PyTorch and ONNX Runtime do not. Exported models mean the latter. Nothing settles it for dilated
// windows.
Terms ExpandAveragePool(const Call& call) {
  int64_t axis = 2;
  for (const Sliding& s : WindowsOf(call)) {
    const bool beyond =
        ((s.count - 1) * s.stride) + s.span() > s.before + call[0].Size(axis++) + s.after;
    if (beyond && s.dilation > 1 && call.Flag("count_include_pad")) {
      throw InputError(
          "Partita does not have count_include_pad for a dilated window that ceil_mode takes past "
          "the padding, where engines divide differently");
    }
  }
  return {Pooled(call, call[0], call.Flag("count_include_pad") ? "padded_mean" : "mean")};
}

template <bool Global>
Terms ExpandLpPool(const Call& call) {
  const double p = call.Float("p", 2);
  if (!(p > 0)) throw InputError("p must be positive, not {}", p);
  const Term powers = Binary("Pow", call[0].Map("Abs"), p);
  const Term sums =
      Global ? powers.Reduce("ReduceSum", powers.AxesFrom(2)) : Pooled(call, powers, "sum");
  return {Binary("Pow", sums, 1 / p)};
}

Terms Globally(std::string_view op, const Call& call) {
  return {call[0].Reduce(op, call[0].AxesFrom(2))};
}

}  // namespace

std::vector<OpDef> PoolOps() {
  const Types images = {F32({2, 3, 9, 7})};
  const auto windowed = [&](std::string_view name, decltype(OpDef::expand) expand,
                            std::vector<std::string_view> attributes) {
    attributes.insert(attributes.end(),
                      {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides"});
    return Composed(
        name, expand,
        {images,
         {{"kernel_shape", Shape{3, 2}}, {"pads", Shape{1, 0, 1, 1}}, {"strides", Shape{2, 1}}}},
        attributes);
  };
  return {{.name = "Pool",
           .domain = "partita",
           .attributes = {"axis", "mode", "window", "stride", "dilation", "pads", "count"},
           .infer = InferPool,
           .gradient = PoolGradient,
           .work = PoolWork,
           .tiling = Tiling::kAlone,
           .example = {{F32({6, 9})}, {{"axis", 1}, {"window", 3}, {"stride", 2}, {"count", 4}}}},
          windowed("MaxPool", ExpandMaxPool, {"storage_order", "num_outputs"}),
          windowed("AveragePool", ExpandAveragePool, {"count_include_pad"}),
          windowed("LpPool", ExpandLpPool<false>, {"p"}),
          Composed("GlobalLpPool", ExpandLpPool<true>, {images}, {"p"}),
          Composed("GlobalMaxPool", [](const Call& call) { return Globally("ReduceMax", call); },
                   {images}),
          Composed("GlobalAveragePool",
                   [](const Call& call) { return Globally("ReduceMean", call); }, {images})};
}

}  // namespace partita
