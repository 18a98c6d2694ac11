#include "graph/ops/matrices.h"

#include "tensor/error.h"

namespace partita {

Signature OfMatrices(const Types& inputs, Types outputs) {
  CommonDType(inputs, IsInexact);
  const Shape batch(inputs[0].shape.begin(), inputs[0].shape.end() - 2);
  Signature signature = AlongAxes(F32(batch), {}, Factor::Kind::kParallel);
  ShardingRule& rule = signature.rule;
  const FactorMap of_batch = rule.inputs[0];
  rule.inputs.assign(inputs.size(), of_batch);
  rule.outputs.assign(outputs.size(), of_batch);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& shape = inputs[i].shape;
    if (shape.size() != batch.size() + 2 || !std::equal(batch.begin(), batch.end(), shape.begin()))
      throw InputError("{} does not fit {}", ToString(shape), ToString(inputs[0].shape));
    for (size_t d = batch.size(); d < shape.size(); ++d)
      rule.inputs[i].emplace_back(rule.AddFactor(shape[d], Factor::Kind::kWhole));
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i].shape.insert(outputs[i].shape.begin(), batch.begin(), batch.end());
    rule.outputs[i].resize(outputs[i].shape.size());
  }
  signature.outputs = std::move(outputs);
  return signature;
}

std::array<int64_t, 2> SidesOf(const Types& inputs) {
  const Shape& shape = inputs[0].shape;
  if (shape.size() < 2) throw InputError("it takes matrices, not {}", ToString(shape));
  return {shape.rbegin()[1], shape.back()};
}

int64_t SideOf(const Types& inputs) {
  const auto [rows, columns] = SidesOf(inputs);
  if (rows != columns)
    throw InputError("it takes square matrices, not {}", ToString(inputs[0].shape));
  return rows;
}

Terms BetweenCasts(std::string_view op, const Call& call) {
  const DType narrow = call[0].dtype();
  Terms wide;
  for (const Term& input : call.All())
    wide.push_back(input.Cast(IsComplex(narrow) ? DType::kComplex128 : DType::kFloat64));
  Terms outputs = ApplyAll(call.body, op, wide, call.attributes);
  for (Term& output : outputs) {
    if (IsInexact(output.dtype()))
      output = output.Cast(IsComplex(output.dtype()) ? narrow : PartOf(narrow));
  }
  return outputs;
}

}  // namespace partita
