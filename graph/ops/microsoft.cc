// The fused operators that ONNX Runtime's optimiser writes, taken apart again. Fusion then finds
// the same groups, and more. An operator of that domain has it in its name, since some of them are
// called like standard ones.
#include <algorithm>

#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

constexpr double kBertEpsilon = 1e-12;

Term Plus(const Term& x, const std::optional<Term>& other) {
  return other ? x + other->Widened() : x;
}

// The outputs are the result, the mean, the inverse deviation, and the sum before it is normalised.
Terms ExpandSkipNorm(const Call& call) {
  const Term sum = Plus(call[0], call.Maybe(4)) + call[1];
  Terms operands = {sum, call[2]};
  if (call.Has(3)) operands.push_back(call[3]);
  Terms outputs = ApplyAll(call.body, "LayerNormalization", operands,
                           {{"epsilon", call.Float("epsilon", kBertEpsilon)}});
  outputs.push_back(sum);
  return outputs;
}

Terms RootMeanSquareNorm(const Term& x, const Term& scale, int64_t axis, double epsilon) {
  const Term inverse =
      1.0 / ((x * x).Reduce("ReduceMean", x.AxesFrom(x.Axis(axis))) + epsilon).Map("Sqrt");
  return {x * inverse * scale, inverse};
}

Terms ExpandSkipSimplifiedNorm(const Call& call) {
  const Term sum = Plus(call[0], call.Maybe(3)) + call[1];
  const Terms norm = RootMeanSquareNorm(sum, call[2], -1, call.Float("epsilon", kBertEpsilon));
  return {norm[0], norm[1].Zeros(), norm[1], sum};
}

Terms ExpandSimplifiedNorm(const Call& call) {
  const Terms norm = RootMeanSquareNorm(call[0].Widened(), call[1].Widened(), call.Int("axis", -1),
                                        call.Float("epsilon", 1e-5));
  return {norm[0].Cast(call[1].dtype()), norm[1]};
}

// The outputs are the result, each sequence's count of tokens, and the sum before it is normalised.
Terms ExpandEmbedNorm(const Call& call) {
  enum Input : uint8_t {
    kIds,
    kSegments,
    kWords,
    kPlaces,
    kKinds,
    kScale,
    kBias,
    kPadding,
    kPositions
  };
  const Term& ids = call[kIds];
  if (ids.dims() != 2) throw InputError("its ids must be a matrix, not {}", ToString(ids.shape()));
  const auto rows = [&](Input table, const Term& indices) {
    return Apply("Gather", {call[table], indices}).Widened();
  };
  Term sum = rows(kWords, ids) +
             rows(kPlaces, call.Maybe(kPositions).value_or(Iota(call.body, ids.Size(1))));
  if (call.Has(kSegments)) sum = sum + rows(kKinds, call[kSegments]);
  const Term y = Apply("LayerNormalization", {sum, call[kScale], call[kBias]},
                       {{"epsilon", call.Float("epsilon", kBertEpsilon)}});
  const Term counted = call.Has(kPadding) ? Equal(call[kPadding], 1.0) : ids.Zeros();
  const DType dtype = call[kWords].dtype();
  return {y.Cast(dtype), counted.Cast(DType::kInt32).Reduce("ReduceSum", {1}, /*keep=*/false),
          sum.Cast(dtype)};
}

Terms ExpandBiasGelu(const Call& call) { return {Plus(call[0], call.Maybe(1)).Map("Gelu")}; }

Terms ExpandFastGelu(const Call& call) {
  return {Apply("Gelu", {Plus(call[0], call.Maybe(1))}, {{"approximate", "tanh"}})};
}

Terms ExpandQuickGelu(const Call& call) {
  return {Apply("Swish", {call[0]}, {{"alpha", call.Float("alpha", 1.702)}})};
}

// transBatch moves the first dimension behind those of the batch.
Terms ExpandFusedMatMul(const Call& call) {
  const auto operand = [&](Term x, const std::string& side) {
    Shape order = x.AxesFrom(0);
    if (call.Flag("transBatch" + side) && x.dims() > 2)
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    x = x.Transpose(order);
    return call.Flag("trans" + side) ? x.Transposed() : x;
  };
  const Term product = Binary("MatMul", operand(call[0], "A"), operand(call[1], "B"));
  const double alpha = call.Float("alpha", 1);
  return {alpha == 1 ? product : product * alpha};
}

// `parameters` are the activation's alpha and beta, or the bounds of a Clip.
Term Activated(const Call& call, const Term& x, const std::vector<double>& parameters) {
  if (!call.attributes.contains("activation")) return x;
  const std::string name =
      call.Choice("activation", {"Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid",
                                 "HardSwish", "Elu", "Softplus", "Softsign"});
  const std::vector<std::string_view>& names = FindOp(name)->attributes;
  Attributes attributes;
  for (size_t i = 0; i < std::min(names.size(), parameters.size()); ++i)
    attributes[std::string(names[i])] = parameters[i];
  return Apply(name, {x}, attributes);
}

Attributes KnownTo(std::string_view op, Attributes attributes) {
  std::erase_if(attributes, [&](const auto& entry) { return !FindOp(op)->Knows(entry.first); });
  return attributes;
}

Terms ExpandFusedGemm(const Call& call) {
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta"}) {
    if (call.attributes.contains(name)) parameters.push_back(call.Float(name));
  }
  return {Activated(call, Apply("Gemm", call.All(), KnownTo("Gemm", call.attributes)), parameters)};
}

Terms ExpandFusedConv(const Call& call) {
  Terms operands = {call[0], call[1]};
  if (call.Has(2)) operands.push_back(call[2]);
  const Term y = Plus(Apply("Conv", operands, KnownTo("Conv", call.attributes)), call.Maybe(3));
  return {Activated(call, y,
                    FloatsAttribute(call.attributes, "activation_params", std::vector<double>()))};
}

}  // namespace

std::vector<OpDef> MicrosoftOps() {
  const TensorType x = F32({4, 6, 5});
  const TensorType row = F32({5});
  const Attributes one = {{"num_outputs", 1}};
  const Types embedding = {I32({4, 2}), I32({4, 2}), F32({70, 5}), F32({6, 5}),
                           F32({3, 5}), row,         row};
  return {
      Composed("com.microsoft.SkipLayerNormalization", ExpandSkipNorm, {{x, x, row, row, row}, one},
               {"epsilon", "num_outputs"}, 2),
      Composed("com.microsoft.SkipSimplifiedLayerNormalization", ExpandSkipSimplifiedNorm,
               {{x, x, row, row}, one}, {"epsilon", "num_outputs"}, 1),
      TakingHalf(Composed("SimplifiedLayerNormalization", ExpandSimplifiedNorm, {{x, row}, one},
                          {"axis", "epsilon", "stash_type", "num_outputs"})),
      WithInputs(
          TakingHalf(Composed("com.microsoft.EmbedLayerNormalization", ExpandEmbedNorm,
                              {embedding, one}, {"epsilon", "mask_index_type", "num_outputs"})),
          1, 9),
      Composed("com.microsoft.Gelu", ExpandBiasGelu, {{x}}),
      Composed("com.microsoft.BiasGelu", ExpandBiasGelu, {{x, row}}),
      Composed("com.microsoft.FastGelu", ExpandFastGelu, {{x, row}}, {}, 1),
      Composed("com.microsoft.QuickGelu", ExpandQuickGelu, {{x}}, {"alpha"}),
      Composed("com.microsoft.FusedMatMul", ExpandFusedMatMul, {{x, F32({3, 5})}, {{"transB", 1}}},
               {"alpha", "transA", "transB", "transBatchA", "transBatchB"}),
      Composed("com.microsoft.FusedGemm", ExpandFusedGemm,
               {{F32({6, 4}), F32({4, 5}), row}, {{"activation", "Relu"}}},
               {"alpha", "beta", "transA", "transB", "activation", "activation_alpha",
                "activation_beta"},
               1),
      WithInputs(Composed("com.microsoft.FusedConv", ExpandFusedConv,
                          {{x, F32({5, 6, 2}), row}, {{"activation", "Relu"}}},
                          {"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides",
                           "activation", "activation_params"}),
                 2, 4)};
}

}  // namespace partita
