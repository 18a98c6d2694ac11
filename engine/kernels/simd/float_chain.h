// Runs a chain of float32 or float64 operators on a few vectors at a time, which stay in registers
// from one operator to the next. So the arithmetic overlaps the wait for memory, with no compiler
// at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "engine/kernels/simd/pointwise.h"

namespace partita {

enum class ChainOp : uint8_t {
  // These take an operand besides the running value. That value is on the left, except in kSubFrom
  // and kDivInto.
  kLoad,
  kAdd,
  kSub,
  kSubFrom,
  kMul,
  kDiv,
  kDivInto,
  kMax,
  kMin,
  kPow,       // As kCallWith, but squares and cubes stay in registers.
  kCallWith,  // Calls the step's function on the running value and the operand.
  kStore,
  kSum,  // Adds to float64 totals.
  // These take none.
  kRelu,
  kNeg,
  kAbs,
  kSqrt,
  kRound,
  kCall,  // Calls the step's function on the running value.
};

struct ChainStep {
  enum Operand : uint8_t {
    kRow,     // Consecutive elements at rows[index].
    kSingle,  // The one element there.
    kSaved,   // A value that an earlier step stored as number `index`.
  };
  ChainOp op = ChainOp::kLoad;
  Operand operand = kRow;
  uint16_t index = 0;
  RowFunction function = nullptr;
};

// The step for an operator of so many inputs, without its operand; nothing if a chain cannot run
// it. `swapped` means that the running value is its second input.
std::optional<ChainStep> FindChainStep(std::string_view op, DType dtype, size_t inputs,
                                       bool swapped = false);

inline constexpr size_t kMostSavedValues = 64;

using ChainFunction = void (*)(std::span<const ChainStep> steps, std::byte* const* rows,
                               int64_t count);

ChainFunction FindChainFunction(DType dtype);

}  // namespace partita
