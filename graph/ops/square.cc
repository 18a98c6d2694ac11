// Functions of square matrices. Each matrix is factorised on one rank, and only a batch is cut.
#include "graph/ops/families.h"
#include "tensor/error.h"

namespace partita {
namespace {

Signature InferInverse(const Types& inputs, Attributes& /*attributes*/) {
  CommonDType(inputs, IsFloat);
  const Shape& shape = inputs[0].shape;
  const int64_t dims = std::ssize(shape);
  if (dims < 2 || shape[dims - 2] != shape[dims - 1])
    throw InputError("it takes square matrices, not {}", ToString(shape));
  return AlongAxes(inputs[0], {dims - 2, dims - 1}, Factor::Kind::kWhole);
}

Signature InferDet(const Types& inputs, Attributes& attributes) {
  Signature signature = InferInverse(inputs, attributes);
  signature.outputs[0].shape.resize(inputs[0].shape.size() - 2);
  signature.rule.outputs[0].resize(inputs[0].shape.size() - 2);
  return signature;
}

Gradients InverseGradient(const Backward& call) {
  const Term turned = call.y().Transposed();
  return {Binary("MatMul", Binary("MatMul", turned, call.dy()), turned).Map("Neg")};
}

Gradients DetGradient(const Backward& call) {
  return {call[0].Map("Inverse").Transposed() * (call.dy() * call.y()).Before(2)};
}

void FactorisationWork(const Types& inputs, const Types& /*outputs*/,
                       const Attributes& /*attributes*/, Work& work) {
  work.vector_ops *= static_cast<double>(inputs[0].shape.back());
}

OpDef OfSquares(std::string_view name, decltype(OpDef::infer) infer,
                decltype(OpDef::gradient) gradient) {
  return {.name = name,
          .infer = infer,
          .gradient = gradient,
          .work = FactorisationWork,
          .ops_per_element = 10,
          .example = {{F32({5, 3, 3})}}};
}

}  // namespace

std::vector<OpDef> SquareOps() {
  return {OfSquares("Det", InferDet, DetGradient),
          Own(OfSquares("Inverse", InferInverse, InverseGradient))};
}

}  // namespace partita
