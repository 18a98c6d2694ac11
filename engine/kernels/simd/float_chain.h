// Runs a chain of float32 operators on a few vectors at a time, which stay in registers from one
// operator to the next. So the arithmetic overlaps the wait for memory, with no compiler at run
// time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace partita {

enum class ChainOp : uint8_t {
  // These take an operand besides the running value, which is on the left unless "From" or "Into".
  kLoad,
  kAdd,
  kSub,
  kSubFrom,
  kMul,
  kDiv,
  kDivInto,
  kMax,
  kMin,
  kPow,  // Its operand is one element.
  kStore,
  kSum,  // Adds to float64 totals.
  // These take none.
  kRelu,
  kNeg,
  kAbs,
  kSqrt,
  kExp,
  kErf,
  kErfc,
  kTanh,
  kSigmoid,
};

// For an operator's name; `swapped` if the running value is its second input.
std::optional<ChainOp> FindChainOp(std::string_view op, bool swapped = false);

struct ChainStep {
  enum Operand : uint8_t {
    kRow,     // Consecutive elements at rows[index].
    kSingle,  // The one element there.
    kSaved,   // A value that an earlier step stored as number `index`.
  };
  ChainOp op = ChainOp::kLoad;
  Operand operand = kRow;
  uint16_t index = 0;
};

inline constexpr size_t kMostSavedValues = 64;

using ChainFunction = void (*)(std::span<const ChainStep> steps, std::byte* const* rows,
                               int64_t count);

ChainFunction FindChainFunction();

}  // namespace partita
