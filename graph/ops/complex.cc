// The operators that make complex numbers, and take them apart.
#include "graph/ops/families.h"

namespace partita {
namespace {

Signature InferPart(const Types& inputs, Attributes& /*attributes*/) {
  return Broadcast(inputs, PartOf(CommonDType(inputs, IsComplex)));
}

Signature InferConj(const Types& inputs, Attributes& /*attributes*/) {
  return Broadcast(inputs, CommonDType(inputs, IsComplex));
}

Signature InferComplex(const Types& inputs, Attributes& /*attributes*/) {
  return Broadcast(inputs, ComplexOf(CommonDType(inputs, IsFloat)));
}

Gradients RealGradient(const Backward& call) { return {Binary("Complex", call.dy(), 0.0)}; }

Gradients ImagGradient(const Backward& call) {
  return {Binary("Complex", 0.0, call.dy().Map("Neg"))};
}

Gradients ConjGradient(const Backward& call) { return {call.dy().Conj()}; }

Gradients ComplexGradient(const Backward& call) {
  return {call.dy().Real(), call.dy().Imag().Map("Neg")};
}

}  // namespace

std::vector<OpDef> ComplexOps() {
  const Types one = {{DType::kComplex64, {6, 5}}};
  return {Own(WithGradient(Elementwise("Real", InferPart, one), RealGradient)),
          Own(WithGradient(Elementwise("Imag", InferPart, one), ImagGradient)),
          Own(WithGradient(Elementwise("Conj", InferConj, one), ConjGradient)),
          Own(WithGradient(Elementwise("Complex", InferComplex, {F32({6, 5}), F32({5})}),
                           ComplexGradient))};
}

}  // namespace partita
