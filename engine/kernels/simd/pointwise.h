// The arithmetic of the elementwise operators, on rows of consecutive elements. It stands in three
// tables, each compiled once for every instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string_view>

#include "tensor/dtype.h"

namespace partita {

// The output may be one of the inputs.
using RowFunction = void (*)(const std::byte* const* inputs, std::byte* output, int64_t count);
using RowsByDType = std::map<DType, RowFunction>;

struct Pointwise {
  std::string_view name;
  RowsByDType rows;  // By the dtype of the last input.
  // Its rows for floats are written in vectors and keep their dtype, so a chain can call them.
  bool in_vectors = false;
  // For each input: a float32 row for which that input is a single element, or null.
  std::array<RowFunction, 2> with_scalar{};
};

// These are for the widest instruction set that the CPU has.
std::span<const Pointwise> ArithmeticTable();  // arithmetic.cc: +, <, & and their like.
std::span<const Pointwise> FunctionTable();    // functions.cc: exp, sin and their like.
std::span<const Pointwise> ComplexTable();     // complex.cc: all of these for complex numbers.
RowFunction CastRow(DType from, DType to);
RowFunction VectorCastRow(DType from, DType to);  // casts.cc: the few that it has, or null.

void SoftmaxOfRow(const float* x, float* y, int64_t count);  // y may be x.

// The first row of the tables that has this name and, if one is given, this dtype. Or null.
const Pointwise* FindPointwise(std::string_view name, std::optional<DType> dtype = {});

}  // namespace partita
