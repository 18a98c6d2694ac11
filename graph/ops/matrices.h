// What the factorisations share. Their kernels take a batch of whole matrices, in double precision.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "graph/define/signatures.h"

namespace partita {

// Only the batch can be cut, which all inputs share. Each output has that batch, and then the shape
// that is given here.
Signature OfMatrices(const Types& inputs, Types outputs);

// The rows and columns of input 0, and the same for a square. Both throw InputError.
std::array<int64_t, 2> SidesOf(const Types& inputs);
int64_t SideOf(const Types& inputs);

inline bool InDoublePrecision(const Types& inputs, const Attributes& /*attributes*/) {
  return PartOf(inputs[0].dtype) == DType::kFloat64;
}

// The same call, between casts to double precision and back.
Terms BetweenCasts(std::string_view op, const Call& call);

inline Term Adjoint(const Term& x) { return x.Conj().Transposed(); }
inline Term Times(const Term& a, const Term& b) { return Binary("MatMul", a, b); }

// An operator whose kernel factorises input 0, in about `Copies` times its memory.
template <int Copies>
OpDef Factorisation(std::string_view name, decltype(OpDef::infer) infer,
                    decltype(OpDef::expand) expand,
                    const std::vector<std::string_view>& attributes = {}) {
  return {.name = name,
          .domain = "partita",
          .attributes = attributes,
          .infer = infer,
          .expand = expand,
          .has_kernel = InDoublePrecision,
          .work =
              [](const Types& inputs, const Types& /*outputs*/, const Attributes& /*attributes*/,
                 Work& work) {
                const Shape& shape = inputs[0].shape;
                work.matrix_flops = 8.0 * Copies *
                                    static_cast<double>(NumElements(inputs.back().shape)) *
                                    static_cast<double>(std::min(shape.back(), shape.rbegin()[1]));
              },
          .scratch_bytes =
              [](const Types& inputs, const Types& outputs) {
                const auto one = [](const TensorType& type) {
                  return type.shape.back() * type.shape.rbegin()[1] * SizeOf(type.dtype);
                };
                return Copies * std::max(one(inputs[0]), one(outputs[0]));
              },
          .example = {{{DType::kFloat64, {5, 3, 3}}}}};
}

}  // namespace partita
