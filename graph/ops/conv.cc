// Convolutions. A cut of a spatial dimension costs the exchange of a halo.
#include <algorithm>

#include "graph/error.h"
#include "graph/ops/families.h"
#include "graph/ops/sliding.h"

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
  constexpr double kOpsPerCopy = 2;
  const Shape& w = inputs[1].shape;
  const Shape& y = outputs[0].shape;
  const auto positions = static_cast<double>(y[0] * NumElements({y.begin() + 2, y.end()}));
  const auto taps = static_cast<double>(NumElements({w.begin() + 2, w.end()}));
  const double columns = positions * taps * static_cast<double>(inputs[0].shape[1]);
  work.matrix_flops = (inputs[0].dtype == DType::kFloat32 ? 2 : 12) * positions *
                      static_cast<double>(NumElements(w));
  work.vector_ops = taps > 1 ? kOpsPerCopy * columns : 0;
  work.packed_bytes = (columns * static_cast<double>(SizeOf(inputs[0].dtype))) +
                      (static_cast<double>(y[0]) * work.bytes_read[1]);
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
          .work = ConvWork,
          .tiling = Tiling::kProduct,
          .example = {{F32({2, 4, 9, 7}), F32({4, 4, 3, 2})},
                      {{"pads", Shape{1, 0, 1, 1}}, {"strides", Shape{2, 1}}}}};
}

}  // namespace

std::vector<OpDef> ConvOps() {
  return {Conv<false>("Conv", {}), Conv<true>("ConvTranspose", {"output_padding", "output_shape"})};
}

}  // namespace partita
