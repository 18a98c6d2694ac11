// Convolutions. A cut of a spatial dimension costs the exchange of a halo.
#include <algorithm>
#include <utility>

#include "graph/define/sliding.h"
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

// The factors are the batch, the channels out and in (or, with several, the groups), and space.
template <bool Transposed>
Signature InferConv(const Types& inputs, Attributes& attributes) {
  const DType dtype = CommonDType(inputs, IsFloat);
  const Shape& x = inputs[0].shape;
  const Shape& w = inputs[1].shape;
  const int64_t groups = IntAttribute(attributes, "group", 1);
  if (x.size() < 3 || w.size() != x.size() || groups < 1 || groups > std::max<int64_t>(w[0], 1) ||
      w[0] % groups != 0 || x[1] != (Transposed ? w[0] : w[1] * groups)) {
    throw InputError("weights {} do not fit the input {} in {} groups", ToString(w), ToString(x),
                     groups);
  }
  const Shape windows(w.begin() + 2, w.end());
  const int64_t channels = Transposed ? w[1] * groups : w[0];
  if (IntsAttribute(attributes, "kernel_shape", windows) != windows ||
      (inputs.size() > 2 && inputs[2].shape != Shape{channels})) {
    throw InputError("its kernel_shape or its bias does not fit the weights {}", ToString(w));
  }
  Signature signature = {{{dtype, {x[0], channels}}}};
  ShardingRule& rule = signature.rule;
  const size_t batch = rule.AddFactor(x[0]);
  const size_t out = rule.AddFactor(groups > 1 ? groups : channels);
  const size_t in = groups > 1 ? rule.AddFactor(w[1], Factor::Kind::kWhole)
                               : rule.AddFactor(x[1], Factor::Kind::kReduced);
  rule.inputs = {{batch, groups > 1 ? out : in},
                 Transposed && groups == 1 ? FactorMap{in, out} : FactorMap{out, in}};
  rule.outputs = {{batch, out}};
  for (const Sliding& sliding :
       SlidingsOf({x.begin() + 2, x.end()}, windows, attributes, Transposed)) {
    const size_t d = rule.inputs[0].size();
    rule.inputs[0].emplace_back(rule.AddFactor(sliding.count));
    rule.outputs[0].push_back(rule.inputs[0][d]);
    rule.SetReach(0, d, x[d], sliding.reach());
    signature.outputs[0].shape.push_back(sliding.count);
  }
  for (const int64_t window : windows)
    rule.inputs[1].emplace_back(rule.AddFactor(window, Factor::Kind::kWhole));
  if (inputs.size() > 2) rule.inputs.push_back({out});
  return signature;
}

// The bias is a part of its own, so it is added once, after any partial results are summed.
template <bool Transposed>
Terms ExpandBias(const Call& call) {
  const Term y = Apply(Transposed ? "ConvTranspose" : "Conv", {call[0], call[1]}, call.attributes);
  return {(y + call[2].Before(y.dims() - 2)).Named("bias")};
}

// The kernel copies each window into a column, and multiplies by the weights as a matrix.
void ConvWork(const Types& inputs, const Types& outputs, const Attributes& /*attributes*/,
              Work& work) {
  constexpr double kOpsPerCopy = 12;
  const Shape& w = inputs[1].shape;
  const Shape& y = outputs[0].shape;
  const auto positions = static_cast<double>(y[0] * NumElements({y.begin() + 2, y.end()}));
  const auto taps = static_cast<double>(NumElements({w.begin() + 2, w.end()}));
  const double columns = positions * taps * static_cast<double>(inputs[0].shape[1]);
  work.matrix_flops = (inputs[0].dtype == DType::kFloat32 ? 2 : 12) * positions *
                      static_cast<double>(NumElements(w));
  work.vector_ops = taps > 1 ? kOpsPerCopy * columns : 0;
  work.packed_bytes =
      (taps > 1 ? 0 : work.bytes_read[0]) + (static_cast<double>(y[0]) * work.bytes_read[1]);
}

// With strides, each position of the input is multiplied once, and the products are spread out.
void TransposedWork(const Types& inputs, const Types& outputs, const Attributes& attributes,
                    Work& work) {
  const bool strided = std::ranges::any_of(IntsAttribute(attributes, "strides", Shape()),
                                           [](int64_t stride) { return stride > 1; });
  ConvWork(strided ? Types{outputs[0], inputs[1]} : inputs, strided ? Types{inputs[0]} : outputs,
           attributes, work);
}

// Winograd's algorithm saves 5 of 9 products, and transforms the input, the output and the weights.
void ForwardWork(const Types& inputs, const Types& outputs, const Attributes& attributes,
                 Work& work) {
  constexpr double kOpsToTransform = 50;
  ConvWork(inputs, outputs, attributes, work);
  if (!SuitsWinograd(inputs[1], outputs[0].shape, attributes)) return;
  work.matrix_flops /= 2;
  work.packed_bytes = 0;
  const int64_t transformed = NumElements(inputs[0].shape) + NumElements(outputs[0].shape) +
                              (NumElements(inputs[1].shape) / 4);
  work.vector_ops = kOpsToTransform * static_cast<double>(transformed);
}

// From a convolution's input x and the gradient by its output, the gradient by its weights. It has
// the convolution's loops and attributes, but sums over the batch and over space.
Signature InferConvWeights(const Types& inputs, Attributes& attributes) {
  const Shape& x = inputs[0].shape;
  const Shape& dy = inputs[1].shape;
  const int64_t groups = std::max<int64_t>(IntAttribute(attributes, "group", 1), 1);
  TensorType w = {CommonDType(inputs, IsFloat), IntsAttribute(attributes, "kernel_shape")};
  if (x.size() >= 2 && dy.size() >= 2) w.shape.insert(w.shape.begin(), {dy[1], x[1] / groups});
  Signature signature = InferConv<false>({inputs[0], w}, attributes);
  if (std::exchange(signature.outputs[0], w) != inputs[1]) {
    throw InputError("a convolution of {} does not give {}", ToString(x), ToString(dy));
  }
  ShardingRule& rule = signature.rule;
  std::swap(rule.inputs[1], rule.outputs[0]);
  for (size_t f = 0; f < rule.factors.size(); ++f) {
    if (!rule.factors[f].cuttable()) continue;
    const bool kept = std::ranges::count(rule.outputs[0], f) > 0;
    rule.factors[f].kind = kept ? Factor::Kind::kParallel : Factor::Kind::kReduced;
  }
  return signature;
}

void ConvWeightsWork(const Types& inputs, const Types& outputs, const Attributes& attributes,
                     Work& work) {
  ConvWork({inputs[0], outputs[0]}, {inputs[1]}, attributes, work);
}

// A convolution links a fine grid, a coarse grid and weights, and each of the three operators here
// computes one from the other two.
class ConvTriple {
 public:
  ConvTriple(const Call& call, const Shape& fine, const Shape& coarse, const Shape& weights,
             bool transposed)
      : attributes_{{"group", call.Int("group", 1)}} {
    const Shape& from = transposed ? coarse : fine;
    const Shape windows(weights.begin() + 2, weights.end());
    Shape strides;
    Shape dilations;
    Shape pads;
    Shape after;
    for (const Sliding& s :
         SlidingsOf({from.begin() + 2, from.end()}, windows, call.attributes, transposed)) {
      const size_t d = strides.size() + 2;
      const int64_t reached = ((coarse[d] - 1) * s.stride) + s.span() - s.before;
      strides.push_back(s.stride);
      dilations.push_back(s.dilation);
      pads.push_back(s.before);
      after.push_back(std::max<int64_t>(reached - fine[d], 0));
      unread_.push_back(std::max<int64_t>(fine[d] - reached, 0));
    }
    pads.insert(pads.end(), after.begin(), after.end());
    attributes_.insert({{"kernel_shape", windows},
                        {"strides", strides},
                        {"dilations", dilations},
                        {"pads", pads}});
  }

  Term Coarse(const Term& fine, const Term& weights) const {
    return Apply("Conv", {Read(fine), weights}, attributes_);
  }

  Term Fine(const Term& coarse, const Term& weights) const {
    Attributes attributes = attributes_;
    attributes["output_padding"] = unread_;
    return Apply("ConvTranspose", {coarse, weights}, attributes);
  }

  Term Weights(const Term& fine, const Term& coarse) const {
    return Apply("ConvWeights", {Read(fine), coarse}, attributes_);
  }

 private:
  // Without an end that is long enough for one more window.
  Term Read(Term fine) const {
    const Shape strides = IntsAttribute(attributes_, "strides");
    for (int64_t d = 0; d < std::ssize(unread_); ++d) {
      if (unread_[d] >= strides[d]) fine = fine.Slice(d + 2, 0, fine.Size(d + 2) - unread_[d]);
    }
    return fine;
  }

  Attributes attributes_;
  Shape unread_;  // At the end of the fine grid.
};

template <bool Transposed>
Gradients ConvGradient(const Backward& call) {
  if (call.Has(2)) return {};
  const Term& fine = Transposed ? call.dy() : call[0];
  const Term& coarse = Transposed ? call[0] : call.dy();
  const ConvTriple triple(call, fine.shape(), coarse.shape(), call[1].shape(), Transposed);
  return {Transposed ? triple.Coarse(fine, call[1]) : triple.Fine(coarse, call[1]),
          triple.Weights(fine, coarse)};
}

Gradients ConvWeightsGradient(const Backward& call) {
  const ConvTriple triple(call, call[0].shape(), call[1].shape(), call.y().shape(), false);
  return {triple.Fine(call[1], call.dy()), triple.Coarse(call[0], call.dy())};
}

template <bool Transposed>
OpDef Conv(std::string_view name, std::vector<std::string_view> attributes) {
  attributes.insert(attributes.end(),
                    {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"});
  return {.name = name,
          .min_inputs = 2,
          .max_inputs = 3,
          .attributes = std::move(attributes),
          .infer = InferConv<Transposed>,
          .expand = ExpandBias<Transposed>,
          .has_kernel = [](const Types& inputs,
                           const Attributes& /*attributes*/) { return inputs.size() == 2; },
          .gradient = ConvGradient<Transposed>,
          .work = Transposed ? TransposedWork : ForwardWork,
          .tiling = Tiling::kProduct,
          .example = {{F32({2, 4, 9, 7}), F32({4, 4, 3, 2})},
                      {{"pads", Shape{1, 0, 1, 1}}, {"strides", Shape{2, 1}}}}};
}

}  // namespace

std::vector<OpDef> ConvOps() {
  const OpDef conv = Conv<false>("Conv", {});
  OpDef weights = {
      .name = "ConvWeights",
      .domain = "partita",
      .min_inputs = 2,
      .max_inputs = 2,
      .attributes = conv.attributes,
      .infer = InferConvWeights,
      .gradient = ConvWeightsGradient,
      .work = ConvWeightsWork,
      .example = {{conv.example.inputs[0], F32({2, 4, 5, 7})}, conv.example.attributes}};
  weights.example.attributes["kernel_shape"] = Shape{3, 2};
  return {conv, Conv<true>("ConvTranspose", {"output_padding", "output_shape"}), weights};
}

}  // namespace partita
